"""The ranks that the paths of a job's files name."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

# A local rank repeats on each host.
_RANK = r"(?i)(?<![a-z])(?<!local[-_.])rank[-_.= ]?(\d{1,9})(?!\d)"


def ranks_in(names: Sequence[str]) -> list[int | None]:
    """The rank that each path names, as in `rank-3.json` or `rank3/trace.json`.

    A folder that all paths share, such as `lora_rank8`, counts only if it is named for nothing but a rank.
    """
    shared = shared_folders(names)

    def rank_in(path: Sequence[str]) -> int | None:
        for depth, name in reversed(list(enumerate(path))):
            if "rank" in name.lower() and (found := (re.search if depth >= shared else re.fullmatch)(_RANK, name)):
                return int(found[1])
        return None

    return [rank_in(PurePath(name).parts) for name in names]


def shared_folders(names: Sequence[str]) -> int:
    """How many parts all these paths begin with, short of a file's own name."""
    levels = zip(*(PurePath(name).parent.parts for name in names), strict=False)
    return len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
