"""What is known once the whole file is read, and what its rows need in order to become those of a layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.perfetto.clocks import Clocks
from zonestore.formats.perfetto.machines import Machine
from zonestore.formats.perfetto.places import Places


@dataclass(frozen=True)
class Whole:
    machines: Sequence[Machine]
    places: Places
    clocks: Clocks
    # As bytes, by their numbers.
    strings: pa.Array
    locations: NDArray[Any]
    final_args: Callable[[pa.Array], pa.Array]
    # zonestore wrote the file.
    is_own: bool
