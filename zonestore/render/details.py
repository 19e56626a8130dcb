"""The one argument that best tells a zone from others of its name."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

# A zone's own text, which needs no key before it.
_TEXTS = ("text", "detail", "message")
_TELLING = (*_TEXTS, "Input Dims", "name", "url", "path", "file", "fileName", "value", "bytes", "grid")
# Numbers that only tie records together, and what the zone's other columns say.
_BOOKKEEPING = re.compile(
    r"(?i)(?:^|[ _.])(?:ids?|idx|index|seq|handle|ptr|addr|address|thread|[pt]id)$|(?-i:[a-z]Id)$|^_|^zonestore"
    r"|^(?:correlation|cbid|sequence number|context|device|stream|queued|colou?r|frame|cat|category|finished)$"
)
_LONGEST = 200


def telling_arguments(names: Sequence[str], args: Sequence[str | None]) -> list[str]:
    """For each zone, its text or `key=value`; or nothing."""
    zones = [dict(_members(text)) for text in args]
    values = defaultdict(set)
    for name, members in zip(names, zones, strict=True):
        for key, value in members.items():
            values[name, key].add(value)

    def detail(name: str, members: dict[str, str]) -> str:
        def worth(key: str) -> tuple[int, bool, bool]:
            known = _TELLING[::-1].index(last) if (last := key.rpartition(".")[2]) in _TELLING else -1
            return known, len(values[name, key]) > 1, not re.match(r"[-\d]", members[key])

        key = max((key for key in members if members[key] != name), key=worth, default=None)
        return "" if key is None else members[key] if key in _TEXTS else f"{key}={members[key]}"

    return [detail(name, members)[:_LONGEST] for name, members in zip(names, zones, strict=True)]


def _members(text: str | None) -> Iterator[tuple[str, str]]:
    """Two levels deep, with each value as text."""
    with suppress(ValueError, RecursionError):
        for key, value in json.loads(text or "{}").items():
            inner: dict[str, Any] = (
                {f"{key}.{own}": one for own, one in value.items()} if isinstance(value, dict) else {key: value}
            )
            for path, member in inner.items():
                shown = member if isinstance(member, str) else json.dumps(member, separators=(",", ":"))
                if member is not None and shown.strip('[],"{} ') and not _BOOKKEEPING.search(path):
                    yield path, shown
