"""Tells who wrote a file. Some producers show only late, so the answer can change while the file is read."""

import re
from functools import cache

import pyarrow as pa

from zonestore.formats.chrome.batch import Batch
from zonestore.formats.chrome.producer import Producer, Signs
from zonestore.formats.chrome.producers import PRODUCERS, UNKNOWN

_OPENING_BYTES = 1 << 14
# Of a top-level member or a metadata event.
_SEARCHED_BYTES = 1 << 12
# Of each batch. unitrace has a category for each flow.
_SEARCHED_FLOWS = 1 << 8


def by_opening(head: bytes) -> Producer:
    opening = head[:_OPENING_BYTES]
    signs = ((producer, producer.signs.opening) for producer in PRODUCERS)
    return next((one for one, own in signs if own and all(_compiled(sign).search(opening) for sign in own)), UNKNOWN)


def by_content(known: Producer, members: list[bytes], batch: Batch | None) -> Producer:
    """The first producer whose signs show, unless the `known` one comes before it."""
    shown = {"member": {member[:_SEARCHED_BYTES] for member in members}}
    if batch:
        texts = batch.metadata.texts.fill_null(b"").to_pylist()
        events = zip(texts[::2], texts[1::2], strict=True)
        shown["metadata"] = {name + args[:_SEARCHED_BYTES] for name, args in events if b"_sort_" not in name}
        shown["category"] = _distinct(batch.label_texts("category")) | _distinct(batch.flows.texts[:_SEARCHED_FLOWS])
        shown["pid"] = {key.partition(b"\0")[0] for key in batch.threads.to_pylist()}
    return next((one for one in PRODUCERS if one is known or _shows(one.signs, shown)), known)


def _shows(signs: Signs, shown: dict[str, set[bytes]]) -> bool:
    for sort, texts in shown.items():
        if texts and (sign := getattr(signs, sort)):
            pattern = _compiled(sign)
            if any(map(pattern.match if sort in ("member", "metadata") else pattern.fullmatch, texts)):
                return True
    return False


def _distinct(texts: pa.Array) -> set[bytes]:
    return set(texts.unique().to_pylist()) - {None}


@cache
def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())
