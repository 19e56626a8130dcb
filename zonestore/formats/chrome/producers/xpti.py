"""The sample writer of XPTI, the tracing framework of Intel's DPC++. A category is the name of an XPTI stream."""

from dataclasses import replace

from zonestore.formats.chrome.producer import Sign
from zonestore.formats.chrome.producers import sycl_prof

_CALL_STREAMS = r"ur\.call(?:\.debug)?|sycl\.(?:pi(?:\.debug)?|experimental\.\w+\.(?:call|debug))"

PRODUCER = replace(
    sycl_prof.PRODUCER,
    name="XPTI",
    format="chrome",
    signs=[
        Sign(opening=[rf'"cat"\s*:\s*"(?:sycl|ur|{_CALL_STREAMS})"', r'"ts"\s*:\s*"']),
        Sign(category=_CALL_STREAMS),
    ],
    whole_times_are_ns=False,
)
