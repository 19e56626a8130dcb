"""What a table's columns stand for, by their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from zonestore.formats.table.producer import UNKNOWN, Producer
from zonestore.formats.table.producers import PRODUCERS
from zonestore.model.errors import UnknownFormatError
from zonestore.model.times import UNITS_NS

UNIT_WORDS = UNITS_NS | {
    word: UNITS_NS[unit]
    for unit, words in {
        "ns": "nsec nanos nanoseconds",
        "us": "usec micros microseconds",
        "ms": "msec millis milliseconds",
        "s": "sec secs seconds",
    }.items()
    for word in words.split()
}
# In order of preference. A time's name may end in its unit.
_TIMES = {
    "start": "start start_time start_timestamp start_ts begin begin_time ts timestamp since_start offset time",
    "duration": "duration dur elapsed elapsed_time exec_time",
    "end": "end end_time end_timestamp end_ts stop stop_time finish finish_time",
}
_OTHERS = {
    "name": "name zone zone_name event event_name kernel kernel_name label function task op operation",
    "context": "context process pid",
    "track": "track thread thread_name thread_id tid stream stream_id queue",
    "category": "category cat",
    "file": "file src_file",
    "line": "line src_line",
}
# Further columns that tell processes or threads apart. They stay extension columns.
_IDENTITIES = {
    "rank": "rank global_rank world_rank rank_id",
    "host": "host hostname host_name machine",
    "process": "context process process_name process_id processid pid local_rank node_rank",
    "thread": "track thread thread_name thread_id threadid tid worker worker_id goroutine stream_id queue queue_id",
    # These two only on a GPU's rows. On others they name where the work goes.
    "device": "device device_id device_name device_index device_type cuda_device gpu gpu_id gpu_name gpu_index",
    "stream": "cuda_stream cuda_stream_id hip_stream hip_stream_id gpu_stream gpu_stream_id",
}
# Columns by which rows refer to each other. In another's table they stay extension columns too.
_RELATIONS = {
    "id": "id zone_id span_id event_id",
    "parent": "parent_id parent_zone_id parent_span_id parent_event_id",
    "launcher": "launcher_id",
    # Within which the ids count.
    "scope": "trace_id",
}
# The last columns of our CSV, where its contexts have these.
CONTEXT_FACTS = {"context_rank": "rank", "context_host": "host", "context_device": "device"}
_EXPORT_MARKS = {"id", "parent_id", "depth", "kind", "context", "track"}
_NEEDED = "a table of zones needs columns such as name, start_ns, and duration_ns or end_ns"


@dataclass(frozen=True)
class TimeColumn:
    title: str
    # Nanoseconds in the unit that the title states.
    unit_ns: int | None


@dataclass(frozen=True)
class Columns:
    # For each column in order, the name under which it is read.
    names: list[str]
    # By `start`, and `duration` or `end`.
    times: dict[str, TimeColumn]
    producer: Producer

    @property
    def missing(self) -> list[str]:
        wanted = {"a name": {"name"}, "a start": {"start"}, "a duration or an end": {"duration", "end"}}
        return [what for what, names in wanted.items() if names.isdisjoint(self.names)]

    def require_complete(self) -> None:
        if self.missing:
            advice = self.producer.advice or _NEEDED
            raise UnknownFormatError(f"the table has no column for {' or for '.join(self.missing)}; {advice}")


def is_export(titles: Sequence[str]) -> bool:
    """Whether zonestore wrote the table, although it may have been filtered or sorted since."""
    return _EXPORT_MARKS.issubset(titles)


def positions_of(wanted: str, titles: Sequence[str]) -> list[int]:
    """Where those of a `Producer`'s titles stand that the table has."""
    positions = _positions(tuple(titles))
    return [positions[key] for key in wanted.replace("_", "").split() if key in positions]


def recognise(titles: Sequence[str], known: Sequence[str] = (), ignored: Sequence[str] = ()) -> Columns:
    """Names the columns. One that is neither recognised nor `known` keeps its title, made distinct.

    An `ignored` one is taken for no time.
    """
    producer = _producer_of(titles)
    ordinary = positions_of(producer.ordinary, titles)
    words = ["" if at in ordinary else words_of(title) for at, title in enumerate(titles)]
    names: dict[int, str] = {}
    times: dict[str, TimeColumn] = {}
    stems, units = (
        zip(*(_without_unit("" if word in ignored else word) for word in words), strict=True) if words else ((), ())
    )

    def find(name: str, aliases: str, among: Sequence[str]) -> int | None:
        own = positions_of(producer.titles.get(name, ""), titles)
        return own[0] if own else _first(aliases, among, names)

    for name, aliases in _TIMES.items():
        if (at := find(name, aliases, stems)) is not None:
            # A title with a unit wins: `start_ns` over `start`, and `duration_ns` over `end`.
            at = next((other for other, stem in enumerate(stems) if stem == stems[at] and units[other]), at)
            if name == "end" and not units[at] and "duration" in times and times["duration"].unit_ns:
                break
            names[at] = name
            times[name] = TimeColumn(titles[at], units[at] or UNITS_NS.get(producer.unit or ""))
    for name, aliases in (_OTHERS | {name: name for name in known if name not in _OTHERS}).items():
        if (at := find(name, aliases, words)) is not None:
            names[at] = name
    taken = {*_TIMES, *_OTHERS, *known}
    for at, title in enumerate(titles):
        if at not in names:
            name = title.strip() or f"column_{at + 1}"
            while name in taken:
                name += "_"
            taken.add(name)
            names[at] = name
    return Columns([names[at] for at in range(len(titles))], times, producer)


def identity_of(title: str, producer: Producer) -> str | None:
    """What a column tells apart: `rank`, `host`, `process`, `thread`, `device` or `stream`."""
    if positions_of(producer.ordinary, [title]):
        return None
    if positions_of(producer.device, [title]):
        return "device"
    return next((what for what, aliases in _IDENTITIES.items() if words_of(title) in aliases.split()), None)


def relation_of(title: str) -> str | None:
    """Whether a column holds a row's `id`, that of its `parent` or `launcher`, or their `scope`."""
    return next((what for what, aliases in _RELATIONS.items() if words_of(title) in aliases.split()), None)


def _producer_of(titles: Sequence[str]) -> Producer:
    present = set() if is_export(titles) else set(_positions(tuple(titles)))
    return next((one for one in PRODUCERS if present.issuperset(one.signs.replace("_", "").split())), UNKNOWN)


@lru_cache(8)
def _positions(titles: tuple[str, ...]) -> dict[str, int]:
    """By the letters and digits of each title, with its unit and without."""
    spellings = (
        (at, words) for at, title in enumerate(titles) for words in (words_of(title), _without_unit(words_of(title))[0])
    )
    return {words.replace("_", ""): at for at, words in reversed(list(spellings))}


def _first(aliases: str, words: Sequence[str], used: dict[int, str]) -> int | None:
    return next(
        (at for alias in aliases.split() for at, word in enumerate(words) if word == alias and at not in used), None
    )


def words_of(title: str) -> str:
    """`start_time_ms` for `Start Time (ms)` and for `startTimeMs`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower()))


def _without_unit(words: str) -> tuple[str, int | None]:
    parts = words.split("_")
    # The unit may come first, as in `ms_elapsed`.
    for unit, stem in ((parts[-1], parts[:-1]), (parts[0], parts[1:])):
        if stem and unit in UNIT_WORDS and unit != "min":
            return "_".join(stem).removesuffix("_in"), UNIT_WORDS[unit]
    return words, None
