"""What a profiler's table means, where its titles do not say it. Each module of `producers/` fills this in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from zonestore.model.zone_event import Kind


class Rows(NamedTuple):
    """Those in which the column of this title matches a regular expression. An empty cell is empty text."""

    title: str
    pattern: str = ""


class Repeats(NamedTuple):
    """Rows that agree in some columns are one zone. The first is kept."""

    titles: str
    # What the others are counted as under `skipped`.
    skipped_as: str


@dataclass(frozen=True)
class Producer:
    """Titles are written as `start_time`, with spaces between them. They match in any spelling and with any unit."""

    name: str | None = None
    # The titles that together show the producer.
    signs: str = ""
    # How to get a table of zones, for one that lacks their columns.
    advice: str | None = None

    # By zonestore's column, the titles that come before the usual ones.
    titles: Mapping[str, str] = field(default_factory=dict)
    # Titles that do not have their usual meaning here. They become extension columns.
    ordinary: str = ""
    # Of times whose title has none.
    unit: str | None = None
    # Whether the line below the header has the units of all columns.
    units_below: bool = False
    # The titles of text that is written without quotes, from the first column on. Each has a pattern for what it most
    # likely looks like, in which `{field}` is any text without a separator.
    unquoted: Mapping[str, str] = field(default_factory=dict)

    # Of all rows. With None, each row shows it by its device and stream.
    kind: Kind | None = None
    # The title of a further column that names the device.
    device: str = ""
    device_type: str = "GPU"
    # The name of a GPU's track, from its cell, and where that is empty.
    track: str = "{}"
    default_track: str = "main"
    # Where GPU zones hold what lies within them, the rows that do not. With None, all are concurrent.
    nests_except: Rows | None = None

    # By `category`, `activity` or `api_kind`, and then by value, the rows that have it. The first that fits wins.
    labels: Mapping[str, Mapping[str, Rows]] = field(default_factory=dict)
    # A pattern for the end of a name, whose group `id` is the correlation id and no part of the name.
    id_in_name: str | None = None
    # Whether a zone that is named like a synchronising call is a wait.
    waits_by_name: bool = False
    # What a row without a duration is counted as under `skipped`. With None it is an incomplete zone.
    without_duration: str | None = None
    repeats: Repeats | None = None
    # Rows whose start only stands in for a missing one. They are dropped.
    without_start: Rows | None = None


UNKNOWN = Producer()
