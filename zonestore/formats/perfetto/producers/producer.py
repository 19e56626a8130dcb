"""What can be declared of a producer. A pattern is a regular expression, and is searched for unless it is anchored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Rule(NamedTuple):
    """The zones that have one of these categories, and a name with this pattern. A stage's category is its kind."""

    categories: tuple[str, ...]
    name: str = ""


@dataclass(frozen=True)
class Locators:
    """The names of the annotations that tell where a kernel or a copy ran. The first that a zone has counts."""

    device: tuple[str, ...] = ()
    stream: tuple[str, ...] = ()
    # A hardware queue whose id no other device has.
    queue: tuple[str, ...] = ()
    # The agent of a kernel; and those of a copy, either of which may be the host.
    agent: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    # Patterns for a track's name, whose group stands in for a missing annotation.
    device_in_track: str | None = None
    stream_in_track: str | None = None
    target_in_track: str | None = None
    # Whether a copy's agents are numbered as the devices of kernels are.
    agents_are_devices: bool = False
    # Whether a track's name gets its device also where no other GPU shares the track.
    names_device: bool = False

    @property
    def annotations(self) -> tuple[str, ...]:
        return *self.device, *self.stream, *self.queue, *self.agent, *self.source, *self.target


@dataclass(frozen=True)
class Producer:
    name: str

    # It is recognised by a zone of one of these categories or of its `gpu_categories`,
    categories: tuple[str, ...] = ()
    # or by a field with one of these numbers in a `TracePacket`, a `TrackDescriptor` or the `SystemInfo`.
    packet_fields: tuple[int, ...] = ()
    track_fields: tuple[int, ...] = ()
    system_fields: tuple[int, ...] = ()

    # The categories of slices that are GPU work. Each is written as a begin and then its end, and never nests.
    kernels: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    locators: Locators = Locators()
    api: str | None = None
    # The annotations that may have its number for a launch.
    correlation: tuple[str, ...] = ()
    # The kinds of render stage that never nest.
    flat_stages: tuple[str, ...] = ()
    # A pattern for what names a stream in the name of a hardware queue. A thread of just that name is the stream too,
    # on the GPU whose number is its pid.
    stream_name: str | None = None

    # By tracing kind and by role. The first rule that a zone meets counts.
    calls: Mapping[str, Rule] = field(default_factory=dict)
    roles: Mapping[str, Rule] = field(default_factory=dict)
    # Text in the JSON of arguments, and what replaces it.
    respellings: Mapping[str, str] = field(default_factory=dict)
    # Whether `ProfilerStep#N` marks its frames.
    has_steps: bool = False
    # Whether it writes a track's begins and then their ends in the same order, so that zones nest by time alone.
    ends_in_turn: bool = False

    @property
    def gpu_categories(self) -> tuple[str, ...]:
        return *self.kernels, *self.copies
