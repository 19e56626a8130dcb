"""Shortens long names so that different names stay different."""

import re
from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from rich.cells import cell_len, set_cell_size

from zonestore.runtime.text import printable

_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
LONGEST_READ = 20_000
# What a C++ kernel's name can lose first: its return type and its namespaces.
_NOISE = re.compile(r"^void |\(anonymous namespace\)::|\b[a-z_][a-z_0-9]{0,30}::(?=[A-Za-z_(])")


def shorten(names: Iterable[str], width: int, longest_read: int = LONGEST_READ) -> dict[str, str]:
    """For each name, printable text of at most `width` cells."""
    texts = {name: printable(_ends(name, longest_read)) for name in names}
    shown = {name: text for name, text in texts.items() if _cells(text) <= width}
    plain = {name: _NOISE.sub("", text) if "<" in text or "(" in text else text for name, text in texts.items()}
    shown |= {name: _cut(plain[name], width) for name in texts if name not in shown}
    # Names that now look the same keep their start, and show the place where they first differ.
    for source in (plain, plain, plain, texts):
        for alike in _alike(shown):
            same = len(commonprefix([source[name] for name in alike]))  # noqa: RUF071
            for name in alike:
                if _cells(texts[name]) > width:
                    shown[name] = _around(source[name], same, width)
    for alike in _alike(shown):
        for number, name in enumerate(alike, 1):
            shown[name] = f"{_cut(shown[name], width - len(str(number)) - 2)} #{number}"
    return shown


def _ends(name: str, length: int) -> str:
    """Long names mostly differ at their start or in their last arguments."""
    return name if len(name) <= length else name[: length // 2] + _ELLIPSIS + name[-(length // 2) :]


def _alike(shown: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name, text in shown.items():
        groups[text].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _cells(text: str) -> int:
    """Of printable text. `cell_len` looks at each character, which is slow for long names."""
    return len(text) if text.isascii() else cell_len(text)


def _cut(text: str, width: int) -> str:
    return text if _cells(text) <= width else set_cell_size(text, max(width - 1, 0)) + _ELLIPSIS


def _around(text: str, position: int, width: int) -> str:
    head = width // 2
    word = position
    while word > max(position - width // 4, 0) and (text[word - 1].isalnum() or text[word - 1] == "_"):
        word -= 1
    if word <= head:
        return _cut(text, width)
    start = _cut(text, head)
    return start + _cut(text[word:], width - _cells(start))
