"""Folded stacks, which flamegraph.pl and its many successors draw: `outer;inner 1200`, a call path a line."""

from collections import Counter
from collections.abc import Iterator
from typing import IO

from zonestore.formats.omissions import incomplete_zones
from zonestore.model import times
from zonestore.model.export import Export

# The format has no escapes.
_SEPARATORS = str.maketrans({";": ":", "\n": " ", "\r": " "})
_ROOT = -1


def write(export: Export, file: IO[bytes]) -> list[str]:
    """A path's weight is its self time in nanoseconds. In a log without timestamps it is its number of calls."""
    endings = export.paths["ending"].to_pylist()
    by_count = times.UNTIMED in endings and 0 not in endings
    values = export.paths["count" if by_count else "self_ns"].to_pylist()
    names = [name.translate(_SEPARATORS) or "(unnamed)" for name in export.labels["name"].to_pylist()]
    children: dict[int, dict[str, int]] = {}
    weights: Counter[int] = Counter()
    merged: list[int] = []
    paths = zip(export.paths["parent_id"].to_pylist(), export.paths["label_id"].to_pylist(), strict=True)
    for path, (parent, label) in enumerate(paths):
        siblings = children.setdefault(_ROOT if parent < 0 else merged[parent], {})
        merged.append(siblings.setdefault(names[label], path))
        if endings[path] == (times.UNTIMED if by_count else 0):
            weights[merged[path]] += values[path]
    file.writelines(_lines(children, weights))
    untimed = ["calls without timestamps"] if times.UNTIMED in endings and not by_count else []
    return ["single zones", "tracks", *incomplete_zones(export), *untimed]


def _lines(children: dict[int, dict[str, int]], weights: Counter[int]) -> Iterator[bytes]:
    stack: list[str] = []
    pending = [(0, name, node) for name, node in sorted(children.get(_ROOT, {}).items(), reverse=True)]
    while pending:
        depth, name, node = pending.pop()
        stack[depth:] = [name]
        if weights[node]:
            yield f"{';'.join(stack)} {weights[node]}\n".encode()
        pending += [(depth + 1, *child) for child in sorted(children.get(node, {}).items(), reverse=True)]
