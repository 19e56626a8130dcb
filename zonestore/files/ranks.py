"""The rank of a recording that states none, from the name of its file or folder."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from zonestore.analysis.dataset import Stored

# A local rank repeats on each host.
_RANK = re.compile(r"(?i)(?<![a-z])(?<!local[-_.])rank[-_.= ]?(\d{1,9})(?!\d)")


def with_ranks(stored: Sequence[Stored]) -> list[Stored]:
    paths = [PurePath(part.outline.name).parts for part in stored]
    shared = next((n for n, names in enumerate(zip(*paths, strict=False)) if len(set(names)) > 1), len(paths[0]))
    return [
        replace(part, rank=_rank_in(path, shared)) if _lacks_rank(part) else part
        for part, path in zip(stored, paths, strict=True)
    ]


def _lacks_rank(part: Stored) -> bool:
    """A file of several recordings is no single rank's, whatever it is called."""
    return all(context.rank is None and context.recording == 0 for context in part.contexts)


def _rank_in(path: Sequence[str], shared: int) -> int | None:
    """A folder that all inputs share, such as `lora_rank8`, counts only if it is named for nothing but a rank."""
    for depth, name in reversed(list(enumerate(path))):
        tells_apart = depth >= min(shared, len(path) - 1)
        if found := _RANK.search(name) if tells_apart else _RANK.fullmatch(name):
            return int(found[1])
    return None
