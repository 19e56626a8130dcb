"""What the numbers in Perfetto's counter packets stand for. A field from a later version goes by its number."""

from typing import NamedTuple

from zonestore.formats.perfetto.messages import Message, signed
from zonestore.model.layers import BYTES


class Counter(NamedTuple):
    name: str
    unit: str | None = None
    # What the file's values are multiplied by.
    scale: int = 1


def _numbered(words: str, first: int = 1) -> dict[int, str]:
    return dict(enumerate(words.split(), first))


_KIB = 1024
_MEMINFO = _numbered("""
    MemTotal MemFree MemAvailable Buffers Cached SwapCached Active Inactive Active(anon) Inactive(anon) Active(file)
    Inactive(file) Unevictable Mlocked SwapTotal SwapFree Dirty Writeback AnonPages Mapped Shmem Slab SReclaimable
    SUnreclaim KernelStack PageTables CommitLimit Committed_AS VmallocTotal VmallocUsed VmallocChunk CmaTotal CmaFree
    Gpu Zram Misc ION_heap ION_heap_pool
""")
# Of nearly 200, those that tell of paging, of reclaim and of running out of memory.
_VMSTAT = {
    1: "nr_free_pages",
    **_numbered("nr_inactive_anon nr_active_anon nr_inactive_file nr_active_file nr_unevictable nr_mlock", 3),
    **_numbered("nr_anon_pages nr_mapped nr_file_pages nr_dirty nr_writeback", 9),
    **_numbered("workingset_refault workingset_activate", 30),
    **_numbered("pgpgin pgpgout pgpgoutclean pswpin pswpout", 38),
    **_numbered("pgfree pgactivate pgdeactivate pgfault pgmajfault", 46),
    73: "allocstall",
    82: "compact_stall",
    115: "oom_kill",
    **_numbered("pgscan_direct pgscan_kswapd", 119),
    **_numbered("pgsteal_direct pgsteal_kswapd", 124),
}
_PRESSURES = _numbered("cpu.some cpu.full io.some io.full mem.some mem.full")
_TOTALS = {4: "num_forks", 5: "num_irq_total", 7: "num_softirq_total"}
_CPU_TIMES = _numbered("user user_nice system_mode idle io_wait irq softirq steal", 2)
_PROCESS_MEMORY = (
    _numbered("mem.virt mem.rss mem.rss.anon mem.rss.file mem.rss.shmem mem.swap mem.locked mem.rss.watermark", 2)
    | _numbered("chrome.private_footprint chrome.peak_resident_set", 13)
    | _numbered("mem.smaps.rss mem.smaps.pss mem.smaps.pss.anon mem.smaps.pss.file mem.smaps.pss.smem", 16)
    | _numbered("mem.smaps.swap.pss mem.dmabuf_rss", 23)
)
_PROCESS = {field: Counter(name, BYTES, _KIB) for field, name in _PROCESS_MEMORY.items()} | {
    10: Counter("oom_score_adj"),
    21: Counter("runtime.user_ns", "ns"),
    22: Counter("runtime.kernel_ns", "ns"),
}
_BATTERY = {
    1: Counter("charge_uah", "microampere-hours"),
    2: Counter("capacity_pct", "percent"),
    3: Counter("current_ua", "microamperes"),
    4: Counter("current.avg_ua", "microamperes"),
    6: Counter("energy_uwh", "microwatt-hours"),
    7: Counter("voltage_uv", "microvolts"),
}
_BUILT_IN = {1: Counter("thread_time", "ns"), 2: Counter("thread_instruction_count", "count")}
_TRACK_UNITS = _numbered("ns count bytes")
_GPU_UNITS = _numbered("""
    bits kilobits megabits gigabits terabits petabits bytes kilobytes megabytes gigabytes terabytes petabytes
    Hz kHz MHz GHz THz PHz ns us ms s minutes hours vertices pixels triangles milliwatts watts kilowatts joules volts
    amperes celsius fahrenheit kelvin percent primitives fragments instructions
""")


def of_system(field: int, key: int, name: str) -> Counter:
    """For a field of `SysStats`."""
    match field:
        case 1:
            return Counter(_MEMINFO.get(key, f"meminfo (id: {key})"), BYTES, _KIB)
        case 2:
            return Counter(_VMSTAT.get(key, f"vmstat (id: {key})"))
        case 6 | 8:
            return Counter(f"num_{'irq' if field == 6 else 'softirq'} (id: {signed(key, 32)})", "count")
        case 14:
            return Counter(f"psi.{_PRESSURES.get(key, key)}", "ns")
        case 15:
            return Counter(name, "celsius")
    return Counter(_TOTALS[field], "count")


def of_cpu(field: int, cpu: int) -> Counter:
    return Counter(f"cpu.times.{_CPU_TIMES.get(field, field)}_ns (CPU {cpu})", "ns")


def of_process(field: int) -> Counter:
    return _PROCESS.get(field, Counter(f"process_stats (id: {field})"))


def of_battery(field: int, battery: str) -> Counter:
    own = _BATTERY.get(field, Counter(str(field)))
    return own._replace(name=f"batt.{battery}.{own.name}" if battery else f"batt.{own.name}")


def of_track(descriptor: Message) -> Counter:
    """For a `CounterDescriptor`. Only a built-in counter has a name there."""
    name, unit, _ = _BUILT_IN.get(descriptor.number(1), Counter(""))
    unit = unit or _TRACK_UNITS.get(descriptor.number(3)) or descriptor.text(6) or None
    return Counter(name, unit, signed(descriptor.number(4), 64) or 1)


def unit_of_gpu(specification: Message) -> str | None:
    """Such as `bytes/s`."""
    above, below = ([_GPU_UNITS[one] for one in specification.numbers(field) if one in _GPU_UNITS] for field in (7, 8))
    return "/".join(["*".join(above) or "count", *below]) if above or below else None
