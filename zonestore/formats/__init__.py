"""Outside formats, a package each. Adding one takes its package and a line in `READERS`.

A reader's package has:

- `sniff(source) -> bool`, which looks at the content, mostly `source.head`. For a look-alike that cannot be read
  it raises an `InputError` that names it.
- `read(source, ingest)`, which feeds an `Ingest`.
- Where several files make one recording, `recording_of(source)`, which gives such files the same key. Then
  `read(source, ingest, *others)` gets all of them.
- Where its profiler can write one run in several outputs that differ in their zones, `HAS_SEVERAL_OUTPUTS = True`.
  Of such outputs only the fullest is read.
- Where its profiler writes a lesser copy beside a file, `copies_of(name)`, which gives the names of such files, and
  `BY_PRODUCTS`, a pattern for the names of its files that are no traces. Neither sort is read beside that file.
- Where it reads several formats that can be written, `variant_of(source)`, which gives the name in `WRITERS`.
- Where its format can be written, `conversion_of(source)`. For a file that zonestore wrote, that gives the name in
  `WRITERS` and the stamp (see `model.stamps`), and otherwise None.

A reader raises `InputError` with the cause alone. The importer puts the file's name before it.
"""

import re
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import IO, NamedTuple

from zonestore.formats.export import Export
from zonestore.formats.source import Source
from zonestore.model.errors import InputError, UnknownFormatError
from zonestore.model.layers import ALLOCATIONS, COUNTERS, MARKS

# Asked in this order: formats with a signature first, free text last.
READERS: tuple[str, ...] = (
    "tracy",
    "nsight",
    "rocm",
    "xspace",
    "perfetto",
    "chrome",
    "table",
    "ftrace",
    "sycl",
)


_JSON_AFTER_TEXT = re.compile(rb'\n[\[{](?=[^\0]{0,4096}?"(?:traceEvents|ph|rocprofiler-sdk-tool)"\s*:)')


class Output(NamedTuple):
    package: str
    suffixes: tuple[str, ...]
    # It places zones on a time axis, so it cannot hold a log without timestamps.
    timeline: bool = False
    function: str = "write"
    # It does not follow the parents of paths, so it can be given only those of some lanes.
    flat: bool = False
    # Those that it holds beside the zones. A flat one holds any one layer in their place.
    layers: tuple[str, ...] = ()


# By the name that `--to` takes. A writer is `write(export, file)`, and returns what it had to leave out, each as
# a plural such as "frames". It raises `OutputError` with the cause alone. Only `folded` is handed a call tree instead.
WRITERS: dict[str, Output] = {
    "chrome": Output("chrome.writer", (".json",), timeline=True, layers=(MARKS, COUNTERS, ALLOCATIONS)),
    "perfetto": Output(
        "perfetto.writer", (".pftrace", ".perfetto-trace", ".pb", ".proto"), timeline=True, layers=(MARKS, COUNTERS)
    ),
    "tracy": Output("tracy.writer", (".tracy",), timeline=True, layers=(MARKS, COUNTERS, ALLOCATIONS)),
    "speedscope": Output("speedscope", (".speedscope.json", ".speedscope"), timeline=True),
    "folded": Output("folded", (".folded", ".collapsed")),
    "csv": Output("table.csv_writer", (".csv",), flat=True),
    "parquet": Output("table.writers", (".parquet",), function="write_parquet", flat=True),
    "arrow": Output("table.writers", (".arrow", ".feather", ".ipc"), function="write_arrow", flat=True),
}


def writer(format: str) -> Callable[[Export, IO[bytes]], list[str]]:
    output = WRITERS[format]
    return getattr(import_module(f"{__name__}.{output.package}"), output.function)


def reader(format: str) -> ModuleType:
    return import_module(f"{__name__}.{format}")


def detect(source: Source) -> str:
    """The name of the reader that takes this content."""
    if not source.head:
        raise InputError("the file is cut short" if source.cut_short else "the file is empty")
    for format in READERS:
        if reader(format).sniff(source):
            return format
    if source.head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("the file is UTF-16 text; save it as UTF-8")
    if events := _JSON_AFTER_TEXT.search(source.head):
        line = source.head.count(b"\n", 0, events.start()) + 2
        raise UnknownFormatError(
            f"the file is not a trace as it stands: its JSON starts on line {line}; remove the text before it"
        )
    raise UnknownFormatError("the file is not a trace in any format that zonestore reads")
