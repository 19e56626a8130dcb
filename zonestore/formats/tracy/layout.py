"""The constants and records of a `.tracy` file, and everything in which its versions differ.

A file is a compressed container around one little-endian, unpadded *body*. The body has no index and no section
lengths, so a section that is not kept still has to be walked. Those are declared here by their shape.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np


class Codec(IntEnum):
    LZ4 = 0
    ZSTD = 1


# From 0.11 on, the codec and the number of streams follow the magic. Before, the magic names the codec.
MAGIC = b"tr\xfdP"
OLD_MAGICS = {b"tlZ\x04": Codec.LZ4, b"tZst": Codec.ZSTD}
# What Tracy 0.14 can load and show. It keeps names in buffers of a fixed size, and checks none of them.
MOST_HEADER_STRING_BYTES = 1023
MOST_NAME_BYTES = 65_000  # 64 KiB, less what the viewer adds as it shortens a name
MOST_RUNTIME_NAME_BYTES = 1000  # 1 KiB with the name of the location
MOST_FRAME_SET_NAME_BYTES = 950  # 1 KiB with a number and a time
MOST_PLOT_NAME_BYTES = 1000  # 1 KiB with an icon
MOST_THREADS = 1 << 16  # with the thread 0
MOST_GPU_CONTEXT_NAME_BYTES = 4095
MOST_TEXT_BYTES = 16 << 20  # the loader has blocks of 64 MiB for its strings
MOST_BLOCK_BYTES = (1 << 48) - 1
# The loader recurses for each level, on threads whose stacks have 512 KiB on macOS.
MOST_LEVELS = 1024

BLOCK_BYTES = 1 << 16
BODY_MAGIC = b"tracy"


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


OLDEST = Version(0, 7, 8)
NEWEST = Version(0, 14, 0)

GPU_APIS = {
    1: "OpenGL",
    2: "Vulkan",
    3: "OpenCL",
    4: "Direct3D 12",
    5: "Direct3D 11",
    6: "Metal",
    7: "Custom",
    8: "CUDA",
    9: "rocprof",
    10: "WebGPU",
}
# By a plot's format. Format 0 is a plain number.
PLOT_UNITS = {1: "bytes", 2: "percent", 3: "watts"}

# What Tracy shows for the main frame set, the pool without a name, and what it cannot resolve.
MAIN_FRAMES = "Frames"
DEFAULT_POOL = "Default allocator"
UNKNOWN = "???"
UNKNOWN_FILE = "[unknown]"
# The category of the messages that come from Tracy itself.
OWN_MESSAGES = "Tracy"
NO_COLOUR = 0xFFFFFFFF

# A time that never arrived.
NEVER = -1
# A zone names its location by 16 bits, here called a slot. Static locations count up from 1, dynamic ones down from -1.
SLOTS = 1 << 16
EMPTY_LOCATION = 32767
# The order in which zonestore uses them: the dynamic ones first.
FREE_SLOTS = np.r_[SLOTS - 1 : SLOTS // 2 : -1, 1:EMPTY_LOCATION].astype(np.uint16)
# A call stack has a number of 24 bits. 0 is none.
STACK_NUMBERS = 1 << 24
FIRST_FIBER_ID = 1 << 32
# The literal keys that zonestore gives to plots and pools. Those of frame sets lie below.
FIRST_WRITTEN_KEY = 1 << 32
# The main frame set begins with the profiler's start-up and the time up to the first mark, even if nothing is marked.
UNMARKED_FRAMES = 2

# A reference to a string is its number, or else a key of the literal map.
REF_IS_NUMBER = 1
REF_IS_SET = 2
REF = np.dtype([("value", "<u8"), ("flags", "u1")])
LOCATION = np.dtype([("name", REF), ("function", REF), ("file", REF), ("line", "<u4"), ("colour", "<u4")])
STRING_HEAD = np.dtype([("address", "<u8"), ("count", "<u8")])
STATIC_LOCATION = np.dtype([("key", "<u8"), ("location", LOCATION)])
NAMED = np.dtype([("key", "<u8"), ("address", "<u8")])
EXTERNAL_NAME = np.dtype([("key", "<u8"), ("process_address", "<u8"), ("address", "<u8")])
CONTINUOUS_FRAME = np.dtype([("times", "<i8", (1,)), ("image", "<i4")])
SEPARATE_FRAME = np.dtype([("times", "<i8", (2,)), ("image", "<i4")])
MESSAGE = np.dtype([("id", "<u8"), ("time", "<i8"), ("text", REF), ("colour", "<u4"), ("call_stack", "u1", (3,))])
MESSAGE_WITH_SEVERITY = np.dtype([*MESSAGE.descr, ("source", "u1"), ("severity", "u1")])
_U24 = ("u1", (3,))
SAMPLE = np.dtype([("time", "<i8"), ("stack", *_U24)])
POINT = np.dtype([("time", "<i8"), ("value", "<f8")])
# A negative lifetime is that of a block that was never freed. A thread is its place in the table of local threads.
BLOCK = np.dtype(
    [
        *(("address", "<u8"), ("size", "<i8"), ("stack", *_U24), ("freeing_stack", *_U24)),
        *(("time", "<i8"), ("lifetime", "<i8"), ("thread", "<u2"), ("freeing_thread", "<u2")),
    ]
)
STACK_HEAD = np.dtype([("count", "<u2")])
FRAMES_HEAD = np.dtype([("address", "<u8"), ("count", "u1"), ("image", *_U24)])
FRAME = np.dtype([("function", *_U24), ("file", *_U24), ("line", "<u4"), ("symbol", "<u8")])
CPU_RUN = np.dtype([("time", "<i8", (2,)), ("thread", "<u2")])
# Four 24-bit fields: a call stack, a text, a name and a colour. A text or a name is its string's number plus 1.
EXTRA_BYTES = 12
CRASH_BYTES = 28
CPUS = 256


class Repeat:
    """A count of `width` bytes, `gap` bytes, and then that many items. `skipped` says what the items are."""

    def __init__(self, *item: "int | Repeat", width: int = 8, gap: int = 0, skipped: str | None = None) -> None:
        self.item = item
        self.width = width
        self.gap = gap
        self.skipped = skipped
        self.flat = all(isinstance(part, int) for part in item)
        self.least_bytes: int = sum(part if isinstance(part, int) else part.width for part in item)


# Runs of bytes and lists, one after another.
Shape = tuple[int | Repeat, ...]


@dataclass(frozen=True)
class Layout:
    """One version's body, in the order of the file."""

    before_last_time: Shape
    has_on_demand: bool
    before_frames: Shape
    before_strings: Shape
    zone_counts: Shape
    message: np.dtype[Any]
    values_have_hex: bool
    before_cpu_timeline: Shape
    has_wait_stacks: bool
    before_gpu_timelines: Shape
    has_query_ids: bool
    after_gpu_timelines: Shape
    before_plot_name: Shape
    after_plot_name: Shape
    before_images: Shape
    switch: np.dtype[Any]
    after_switches: Shape


def layout_of(version: Version) -> Layout:
    """Development builds have numbers between the releases, so each difference is a threshold."""

    def since(minor: int, patch: int, *shape: int | Repeat) -> Shape:
        return shape if version >= (0, minor, patch) else ()

    def until(minor: int, patch: int, *shape: int | Repeat) -> Shape:
        return shape if version < (0, minor, patch) else ()

    cores = Repeat(4, Repeat(4))
    topology = Repeat(4, *until(11, 2, cores), *since(11, 2, Repeat(4, cores)))
    sections = Repeat(15, skipped="program sections")
    application_info = Repeat(REF.itemsize)
    image_dictionary = Repeat(1, width=4)
    switch: list[Any] = [("time", "<i8", (3,)), ("cpu", "u1"), ("reason", "i1"), ("state", "u1")]
    # The thread on which a fiber runs, and the CPU from which a thread was woken.
    switch += [("host", "<u8")] * (version >= (0, 7, 12)) + [("waking_cpu", "u1")] * (version >= (0, 11, 3))
    processes = (Repeat(16), Repeat(24))
    symbols: Shape = (16, Repeat(32), Repeat(8, Repeat(1, width=4)), *until(8, 5, Repeat(8, Repeat(8, width=2))))
    hardware_samples = since(7, 9, Repeat(16), Repeat(8, *[Repeat(8, skipped="hardware samples")] * 6))
    sources = Repeat(Repeat(1, width=4), Repeat(1, width=4), skipped="source files")
    return Layout(
        before_last_time=(*until(12, 3, 8), 16),
        has_on_demand=version >= (0, 9, 2),
        before_frames=(topology, CRASH_BYTES),
        before_strings=(*since(13, 4, *until(13, 5, sections)), *since(13, 5, Repeat(2, sections), Repeat(5))),
        zone_counts=(Repeat(10), *since(7, 15, Repeat(10))),
        message=MESSAGE_WITH_SEVERITY if version >= (0, 13, 2) else MESSAGE,
        values_have_hex=version >= (0, 12, 0),
        before_cpu_timeline=(8, *since(7, 9, 8), *since(7, 11, 1), *since(11, 1, 4)),
        has_wait_stacks=version >= (0, 7, 14),
        before_gpu_timelines=(*since(7, 9, 8), *since(12, 4, Repeat(11))),
        has_query_ids=version >= (0, 12, 4),
        after_gpu_timelines=since(12, 4, Repeat(2, Repeat(16, skipped="GPU notes"))),
        # How it is drawn; and its least value, its greatest and their sum.
        before_plot_name=since(8, 3, 6),
        after_plot_name=(16, *since(7, 10, 8)),
        before_images=(application_info, image_dictionary),
        switch=np.dtype(switch),
        after_switches=(*processes, *symbols, *hardware_samples, sources),
    )
