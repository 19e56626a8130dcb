"""Streams a log through the scanner, and hands its calls to the import."""

import re
from collections.abc import Iterator

import pyarrow as pa

from zonestore.formats.apis import SYCL_LAYERS, declare_calls
from zonestore.formats.source import Source
from zonestore.formats.sycl._calls import Calls
from zonestore.formats.sycl._scanner import Scanner
from zonestore.ingest import Ingest, Nesting
from zonestore.ingest.report import Report
from zonestore.ingest.roles import roles_of
from zonestore.model.zone_event import API, TEXT
from zonestore.native.arrays import to_arrow

CHUNK_BYTES = 1 << 20
LONGEST_LINE_BYTES = 8 << 20
_SUCCESSES = (b"PI_SUCCESS", b"pi_result : PI_SUCCESS", b"UR_RESULT_SUCCESS", b"ZE_RESULT_SUCCESS", b"CUDA_SUCCESS")
_LINE_END = re.compile(rb"[\r\n]")
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,40}m")


def has_calls(source: Source) -> bool:
    calls = Calls(Report(source.name))
    scanner = Scanner(calls)
    for lines in _whole_lines(source):
        scanner.feed(lines)
        if calls.count:
            return True
    return False


def read_log(source: Source, ingest: Ingest) -> None:
    context = ingest.context("SYCL", "cpu", timed=False, extensions=API)
    calls = Calls(ingest.report)
    scanner = Scanner(calls)
    for lines in _whole_lines(source):
        scanner.feed(lines)
        _add_zones(calls, ingest)
    scanner.finish()
    _add_zones(calls, ingest)
    for thread in ingest.text(calls.threads.values()).to_pylist():
        track = ingest.track(context, f"thread {thread}" if thread else "calls", thread or None)
        ingest.lane(track, Nesting.STATED)
    _add_labels(calls, ingest)


def _whole_lines(source: Source) -> Iterator[bytes]:
    rest = b""
    with source.open() as stream:
        while chunk := stream.read(CHUNK_BYTES):
            text = rest + chunk
            # Only the first line can have begun in an earlier chunk.
            if len(text) > LONGEST_LINE_BYTES and not _LINE_END.search(text, 0, LONGEST_LINE_BYTES + 1):
                text = b"%b\n%b" % (text[:LONGEST_LINE_BYTES], text[LONGEST_LINE_BYTES:])
            cut = text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1
            yield _as_printed(text[:cut])
            rest = text[cut:]
    rest = _as_printed(rest)
    # A crash cuts buffered output anywhere, and half of a success would pass for a failure.
    before, arrow, status = rest.rpartition(b"-> ")
    if arrow and (status := status.strip()) and any(whole[:-1].startswith(status) for whole in _SUCCESSES):
        source.cut_short, rest = True, before + arrow
    yield rest


def _as_printed(text: bytes) -> bytes:
    """Without what a log picks up in a terminal or on a web page."""
    if b"\x1b" in text:
        text = _COLOUR.sub(b"", text)
    return text if text.isascii() else text.replace("\N{NO-BREAK SPACE}".encode(), b" ")


def _add_zones(calls: Calls, ingest: Ingest) -> None:
    rows, arguments = calls.take()
    thread, label, place, duration, depth, sequence = (
        rows[name].copy() for name in ("thread", "label", "place", "duration", "depth", "sequence")
    )
    args = ingest.text(arguments)
    ingest.add_zones(thread, label, place, duration, depth=depth, order=sequence, sequence=sequence, args=args)


def _add_labels(calls: Calls, ingest: Ingest) -> None:
    words = ingest.text(calls.words.values())
    labels = calls.label_rows()
    layer, name, status, file, line = (labels[field].copy() for field in ("layer", "name", "status", "file", "line"))
    # `Layer` in `_openings.pxd` numbers them in this order.
    names, layers = words.take(name), pa.array(SYCL_LAYERS, TEXT).take(layer)
    ingest.add_labels(
        names,
        role=roles_of(names),
        file=words.take(to_arrow(file, file >= 0)),
        line=to_arrow(line, line > 0),
        api_kind=layers,
        operation=names,
        status=words.take(to_arrow(status, status >= 0)),
    )
    declare_calls(ingest, layers, names)
