"""Chrome's Trace Event Format, with the dialects of PyTorch, XLA, sycl-prof, onetrace and unitrace."""

import re
from typing import TYPE_CHECKING

from zonestore.formats.source import Source
from zonestore.model.errors import InputError

if TYPE_CHECKING:
    from zonestore.ingest.interface import Ingest

_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\[\s*\]|\[?[\s,]*+\{\s*["}])')
_EVENTS = re.compile(rb'"(?:traceEvents|ph)"\s*:')
_LINE_OF_PROSE = re.compile(rb'\n[ \t]*(?:[^\s"{}\[\],:\dtfn-]|--)')
_UTF16_OPENING = re.compile(rb'\0?[\[{]\0[\s"{]\0')


def sniff(source: Source) -> bool:
    if _UTF16_OPENING.match(source.head):
        raise InputError("the file is UTF-16 text; save it as UTF-8")
    if not _OPENING.match(source.head):
        return False
    # Large members may precede the events, so any JSON is taken, but not a log that merely starts with some.
    return bool(_EVENTS.search(source.head)) or not _LINE_OF_PROSE.search(source.head)


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.chrome.reader import read

    read(source, ingest)
