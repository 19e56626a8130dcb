"""Finds where the level of one noisy series changes, at once or gradually. Values are logarithms."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zonestore.analysis.compare.noise import MAD_TO_DEVIATION
from zonestore.native.arrays import Floats, Ints

# In standard errors. There are many names, and many runs at which each could change.
_SIGNIFICANT = 5.0
_OUTLYING = 4.0
_LEAST_NOISE = 0.001
# A level must hold for more runs than this, unless they are the first or the last.
_BAD_RUNS = 2


class Stretch(NamedTuple):
    """The runs from `first` to `last`, whose level is a line between two values. Mostly those are equal."""

    first: int
    last: int
    from_level: float
    to_level: float


def noise_of(values: Floats) -> float:
    """The standard deviation from run to run. Neither a change of level nor a bad run moves it."""
    steps = np.sort(np.abs(values[1:] - values[:-1]))
    return float(MAD_TO_DEVIATION * (steps[(len(steps) - 1) // 2] + steps[len(steps) // 2]) / 2 / np.sqrt(2))


def stretches(values: Floats, noise: float) -> list[Stretch]:
    """Takes at least three values."""
    # The noise was itself estimated from these runs.
    noise = max(noise * (1 + 1.5 / np.sqrt(len(values))), _LEAST_NOISE)
    runs = np.flatnonzero(np.abs(values - _usual(values)) <= _OUTLYING * noise)
    series = _Series(runs, values[runs] / noise)
    pieces = series.joined([_Piece(first, end, False) for first, end in pairwise([0, *series.cuts(), len(runs)])])
    found = []
    for piece in pieces:
        first, last = series.ends(piece)
        found.append(Stretch(int(runs[piece.first]), int(runs[piece.end - 1]), first * noise, last * noise))
    return found


def _usual(values: Floats) -> Floats:
    """The median of each run and its neighbours. The first two and the last two need only agree with each other."""
    reach = min(_BAD_RUNS, (len(values) - 1) // 2)
    usual = np.empty(len(values))
    usual[reach:-reach] = np.sort(sliding_window_view(values, 2 * reach + 1))[:, reach]
    usual[:reach], usual[-reach:] = sorted([*values[:2], usual[reach]])[1], sorted([*values[-2:], usual[-reach - 1]])[1]
    return usual


class _Piece(NamedTuple):
    first: int
    end: int
    is_sloped: bool


class _Series:
    """In units of the noise."""

    def __init__(self, runs: Ints, values: Floats) -> None:
        self._mean = values.mean()
        x, y = runs.astype(float), values - self._mean
        self._runs, self._sums = x, np.zeros((5, len(x) + 1))
        np.cumsum([y, y * y, x, x * x, x * y], axis=1, out=self._sums[:, 1:])

    def cuts(self) -> list[int]:
        """Cuts again and again where the runs before and after differ most, looking both near and far."""
        found, pending, sums = [], [(0, len(self._runs))], self._sums[0]
        while pending:
            first, end = pending.pop()
            if end - first < 4:
                continue
            at = np.arange(first + 2, end - 1)
            reach = 4 ** np.arange(1, int(np.log2(end - first)) // 2 + 2)[:, None]
            low, high = np.maximum(at - reach, first), np.minimum(at + reach, end)
            before, after = at - low, high - at
            gaps = (sums[high] - sums[at]) / after - (sums[at] - sums[low]) / before
            squares = (gaps**2 * before * after / (before + after)).max(axis=0)
            if squares.max() >= _SIGNIFICANT**2:
                found.append(cut := int(at[squares.argmax()]))
                pending += [(first, cut), (cut, end)]
        return sorted(found)

    def joined(self, pieces: list[_Piece]) -> list[_Piece]:
        """Joins neighbours as long as one level, or one slope, tells as much as they do."""
        offers = [self._offer(*pair) for pair in pairwise(pieces)]
        while offers and (best := max(offers))[0] > 0:
            at = offers.index(best)
            pieces[at : at + 2] = [best[1]]
            del offers[at]
            for near in range(max(at - 1, 0), min(at + 1, len(offers))):
                offers[near] = self._offer(pieces[near], pieces[near + 1])
        return pieces

    def ends(self, piece: _Piece) -> tuple[float, float]:
        level, middle, slope, _ = self._fit(piece)
        first, last = (self._mean + level + slope * (self._runs[at] - middle) for at in (piece.first, piece.end - 1))
        return float(first), float(last)

    def _offer(self, one: _Piece, other: _Piece) -> tuple[float, _Piece]:
        """What joining them gains, and the piece that it gives."""
        apart = self._cost(one) + self._cost(other)
        wholes = (_Piece(one.first, other.end, is_sloped) for is_sloped in (False, True))
        return max((apart - self._cost(whole), whole) for whole in wholes)

    def _cost(self, piece: _Piece) -> float:
        """A slope needs nearly the evidence of a cut. It has no place to choose, so it needs a little less."""
        return self._fit(piece)[3] + _SIGNIFICANT**2 + piece.is_sloped * (_SIGNIFICANT - 1 / 2) ** 2

    def _fit(self, piece: _Piece) -> tuple[float, float, float, float]:
        """The mean value and run, the slope, and the sum of the squares that are left."""
        count = piece.end - piece.first
        y, yy, x, xx, xy = (self._sums[:, piece.end] - self._sums[:, piece.first]).tolist()
        covariance = xy - x * y / count
        slope = covariance / (xx - x * x / count) if piece.is_sloped else 0.0
        return y / count, x / count, slope, yy - y * y / count - slope * covariance
