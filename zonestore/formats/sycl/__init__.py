"""Call logs of Intel's SYCL runtime: `sycl-trace`, `SYCL_PI_TRACE`, `SYCL_UR_TRACE` and `ZE_DEBUG`."""

import re
from typing import TYPE_CHECKING

from zonestore.formats.source import Source
from zonestore.model.errors import InputError

if TYPE_CHECKING:
    from zonestore.ingest import Ingest

_RUNTIME_MESSAGES = (b"SYCL_PI_TRACE[", b"SYCL_UR_TRACE: ")
# A line that only this producer prints. The classic form of `sycl-trace` has none: it is that of the runtime.
_PRODUCERS = {
    "sycl-trace": rb"\[(?:PI|UR|L0|CU)(?:\] \w+\(|:TID )",
    "SYCL runtime": rb"SYCL_PI_TRACE\[|SYCL_UR_TRACE: |<LOADER>\[|ZE ---> ",
}


def sniff(source: Source) -> bool:
    """Reads on to the first call, which may follow any amount of the program's own output."""
    from zonestore.formats.sycl.log import has_calls

    if has_calls(source):
        return True
    if any(line.startswith(_RUNTIME_MESSAGES) for line in source.head.splitlines()):
        raise InputError("the SYCL log holds no calls; record them with SYCL_UR_TRACE=2 or SYCL_PI_TRACE=2")
    return False


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.sycl.log import read_log

    ingest.producer = next((name for name, line in _PRODUCERS.items() if re.search(line, source.head)), None)
    read_log(source, ingest)
