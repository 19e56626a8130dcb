"""py-spy's `--format chrometrace`, which makes zones of samples."""

from zonestore.formats.chrome.producer import ANY_TEXT, Producer, Sign, argument

PRODUCER = Producer(
    "py-spy",
    signs=[Sign(category="py-spy")],
    from_arguments={"location": argument("filename", ANY_TEXT), "line": argument("line")},
)
