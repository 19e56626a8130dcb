"""Tells who wrote a file. Some producers show only late, so the answer can change while the file is read."""

import re
from collections import defaultdict
from functools import cache

import pyarrow as pa

from zonestore.formats.chrome.batch import Batch
from zonestore.formats.chrome.producer import Producer, Sign
from zonestore.formats.chrome.producers import PRODUCERS, UNKNOWN

_OPENING_BYTES = 1 << 14
# Of a top-level member or a metadata event.
_SEARCHED_BYTES = 1 << 12
# Of each batch. unitrace has a category for each flow.
_SEARCHED_FLOWS = 1 << 8
_WHOLE_TEXTS = "category", "flow", "pid", "tid"


def by_opening(head: bytes) -> Producer:
    opening = head[:_OPENING_BYTES]

    def shows(sign: Sign) -> bool:
        return bool(sign.opening) and all(_compiled(pattern).search(opening) for pattern in sign.opening)

    return next((producer for producer in PRODUCERS if any(map(shows, producer.signs))), UNKNOWN)


def by_content(known: Producer, members: list[bytes], batch: Batch | None) -> Producer:
    """The first producer that shows, unless the `known` one comes before it."""
    shown: defaultdict[str, set[bytes]] = defaultdict(set, member={member[:_SEARCHED_BYTES] for member in members})
    if batch:
        texts = batch.metadata.texts.fill_null(b"").to_pylist()
        events = zip(texts[::2], texts[1::2], strict=True)
        shown["metadata"] = {name + args[:_SEARCHED_BYTES] for name, args in events if b"_sort_" not in name}
        shown["category"] = _distinct(batch.label_texts("category"))
        shown["flow"] = _distinct(batch.flows.texts[:_SEARCHED_FLOWS])
        for key in batch.threads.to_pylist():
            pid, _, tid = key.partition(b"\0")
            shown["pid"].add(pid)
            shown["tid"].add(tid)

    def shows(sign: Sign) -> bool:
        starts = [("member", sign.member), *(("metadata", pattern) for pattern in sign.metadata)]
        wholes = [(sort, own and rf"(?:{own})\Z") for sort in _WHOLE_TEXTS for own in [getattr(sign, sort)]]
        wanted = ((sort, pattern) for sort, pattern in starts + wholes if pattern)
        return not sign.opening and all(
            shown[sort] and any(map(_compiled(own).match, shown[sort])) for sort, own in wanted
        )

    return next((one for one in PRODUCERS if one is known or any(map(shows, one.signs))), known)


def _distinct(texts: pa.Array) -> set[bytes]:
    return set(texts.unique().to_pylist()) - {None}


@cache
def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())
