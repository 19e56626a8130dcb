"""The terms in which a module of `producers` says what the events of its producer mean.

A pattern is a regular expression that suits both Python and RE2, so it cannot look ahead or behind.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zonestore.formats.chrome.metadata import Processes, Thread, fact
from zonestore.model.conventions import STEP_FRAMES
from zonestore.model.zone_event import Kind

GPU_APIS = {"CUDA_RUNTIME_API": "_*cuda[A-Z]", "CUDA_DRIVER_API": "cu[A-Z]", "HIP_RUNTIME_API": "_*hip[A-Z]"}
ROCM_APIS = {"HIP_RUNTIME_API": "_*hip[A-Z]", "HSA_AMD_EXT_API": "hsa_amd_", "HSA_CORE_API": "hsa_"}
SYCL_APIS = {"PI": "pi(?:ext|cl)?[A-Z]", "UR": "ur[A-Z]", "L0": "ze[a-z]?[A-Z]", "CU": "cu[A-Z]", "CL": "cl[A-Z]"}


class When(NamedTuple):
    """The zones for which each pattern that is given matches the whole text. A text that is absent is empty."""

    name: str | None = None
    category: str | None = None
    # See `Producer.from_arguments`.
    detail: str | None = None
    pid: str | None = None
    tid: str | None = None
    # The names that metadata gives them.
    process: str | None = None
    thread: str | None = None
    test: Callable[[Thread], object] | None = None
    # Only for roles and activities, which are settled last.
    kind: Kind | None = None
    unless: "Rule" = ()


# The zones that meet any of these.
Rule = Sequence[When]
ALL: Rule = [When()]


def process_fact(key: str, pattern: str) -> Callable[[Thread], object]:
    """The `test` of an argument in the metadata of a thread's process."""
    return lambda thread: re.fullmatch(pattern, fact(thread.process.facts, key))


def argument(key: str, value: str = r"\d{1,18}", after: str = "") -> str:
    """The pattern for an argument, quoted or not. A pattern that finds a text has it as its only group."""
    return rf'[{{,]"{re.escape(key)}":"?(?P<value>{value}){after}[",}}]'


# As the value of an `argument`.
ANY_TEXT = r'(?:[^"\\]|\\.)+'


class Sign(NamedTuple):
    """It shows the producer if all that is given is found, in the opening or else in one piece of the file."""

    # Patterns for the text of the first few events.
    opening: Sequence[str] = ()
    # Found at the start of a top-level member, `"key":value`.
    member: str | None = None
    # Each is found at the start of a metadata event's name and arguments, as in `process_name{"name":"GPU"}`.
    metadata: Sequence[str] = ()
    # These match a whole text: the category of a zone or of a flow, and the ids of any event.
    category: str | None = None
    flow: str | None = None
    pid: str | None = None
    tid: str | None = None


def named(what: str, pattern: str) -> str:
    """The sign of a `process` or `thread` whose name matches a pattern."""
    return rf'{what}_name{{.*"name":"(?:{pattern})"'


class Move(NamedTuple):
    """Zones whose `tid` is not their track. A pattern finds the right one in their `args` or in their `tid`."""

    # By name and category alone.
    zones: Rule
    source: str
    pattern: str
    suffix: str = ""
    # What is found does not replace the `tid`, but is the `part` of a thread with the same `tid`.
    splits: bool = False


class FinerTimes(NamedTuple):
    """The arguments that give the start and the end to the nanosecond, where `ts` is cut to the microsecond."""

    start: str
    end: str
    # They lose digits as a recording goes on. Then they only correct `ts` within its microsecond.
    are_rounded: bool = False


class LaunchFlows(NamedTuple):
    """Flows that start in a launcher, and arrive at the start of its work."""

    # The patterns of their categories. Where several lead to one zone, the first counts.
    categories: Sequence[str]
    # The argument in which work repeats the `id` of its flow.
    id: str | None = None
    # Work without a flow has the launcher of the work before it, if this finds the same text in the arguments of both.
    continued: str | None = None


class Links(NamedTuple):
    """How GPU work is tied to its launcher."""

    # Both have the same `correlation` or `correlation_id`, or else this argument.
    correlated: Rule = ALL
    correlation: str | None = None
    # These go by their `External id` instead.
    external: Rule = ()
    # The argument that names the launcher, which is the last zone of that name before it in the file.
    launcher_name: str | None = None
    flows: LaunchFlows | None = None
    # Ids hold only among the processes in whose `pid` this finds the same text.
    scope: str | None = None
    # The categories of flows that only repeat a link, and of those that lead from the GPU to a call that waited.
    repeating_flows: str | None = None
    returning_flows: str | None = None
    # Whether the `id` of a repeating flow is the correlation. If not, it must be one that is only written for a link.
    flow_ids_correlate: bool = True
    # Given where ids count up as calls are made: the zones that are CUPTI's records of synchronisation.
    waits: Rule | None = None


class Steps(NamedTuple):
    """The zones that mark frames."""

    set: str
    # The pattern that finds the number in a zone's `name` or `args`.
    source: str
    number: str
    zones: Rule = ALL
    kind: Kind = "cpu"


class Memory(NamedTuple):
    """The instants that report an allocation or a free: their name, and the keys of their arguments."""

    name: str
    # A free has a negative size.
    bytes: str
    address: str
    # The integers that tell a process's pools apart, and the function that makes a name of them.
    pool: Sequence[str]
    pool_name: Callable[..., str]
    # What the pool has handed out after the event, and what it holds.
    allocated: str
    reserved: str
    # These hold nothing beyond what they have handed out, and state 0.
    pools_without_reserve: Sequence[str] = ()


@dataclass(slots=True)
class Place:
    """The context and the track of a thread's zones of one kind."""

    kind: Kind
    # Equal for the threads of one context, which takes all of its facts from the first.
    context_key: object
    context: str
    track: str
    host: str | None
    rank: int | None
    epoch_ns: int | None
    world_size: int | None
    process_groups: str | None
    device: str | None = None
    device_properties: str | None = None


@dataclass(frozen=True)
class Producer:
    """The defaults are those of a file that shows no producer."""

    # For `info`.
    name: str | None = None
    format: str = "chrome"
    # Any one will do. A weak sign turns the GPU work of another producer's file into CPU work.
    signs: Sequence[Sign] = ()

    # These two need a sign in the `opening`, since they change how the text is scanned.
    whole_times_are_ns: bool = False
    unescaped_names: bool = False

    # By the text of a label, such as its `name`: the pattern of what is cut from it.
    trimmed: Mapping[str, str] = field(default_factory=dict)
    # By the text of a label, the argument that gives it: `location`, `line`, or a `detail` for rules to look at.
    from_arguments: Mapping[str, str] = field(default_factory=dict)
    move: Move | None = None
    finer_times: FinerTimes | None = None

    # GPU zones. A condition on the category alone also parts them from the zones of a thread with the same ids.
    devices: Rule = ()
    # GPU zones that may hold others, as annotations always do.
    nesting: Rule = ()
    # For both, the first that fits counts. What none fits goes by its name.
    roles: Mapping[str, Rule] = field(default_factory=dict)
    activities: Mapping[str, Rule] = field(default_factory=dict)
    # The CPU zones that are API calls if their name starts like those of one of these tracing kinds.
    calls: Rule = (When(category="[a-z0-9]+_(?:runtime|driver)|Runtime"),)
    apis: Mapping[str, str] = field(default_factory=lambda: GPU_APIS)
    links: Links = field(default_factory=Links)
    # The first that the file has gives its frames.
    steps: Sequence[Steps] = (Steps(STEP_FRAMES, "name", rf"^{STEP_FRAMES}#(?P<value>\d{{1,18}})$"),)

    memory: Memory | None = None
    # By the name of a mark.
    severities: Mapping[str, str] = field(default_factory=dict)

    # By the top-level member that has the Unix time of `ts` 0, its unit in nanoseconds.
    epochs: Mapping[str, int] = field(default_factory=dict)
    # Corrects the usual place of a thread. It is also given all processes.
    place: Callable[[Place, Thread, Processes], None] | None = None
    # A file with exactly so many zones was cut by its producer. The text says what to do.
    caps: Mapping[int, str] = field(default_factory=dict)
