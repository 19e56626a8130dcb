# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads the counters that Perfetto polls: of the system, of processes, of the battery and of power rails."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.zonestore.formats.ftrace._entries import Entries
from cython.cimports.zonestore.formats.ftrace.records import CLOCK_RATE, CPU_FREQUENCY, Subject
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.formats.perfetto.records import BATTERY, CPU_TIME, POWER_RAIL, PROCESS, SYSTEM
from cython.cimports.zonestore.formats.perfetto.repeated import Repeated, next_value, repeated
from cython.cimports.zonestore.formats.perfetto.values import as_float, as_text
from cython.cimports.zonestore.native._maps import PairMap
from cython.cimports.zonestore.native._protobuf import BYTES, FIXED32, VARINT, Fields, find, inside, next_field
from cython.cimports.zonestore.native.spans import Span


class StatisticsReader:
    def __cinit__(self, sequences: Sequences, points: Entries) -> None:
        self.sequences, self.points, self.rail_names = sequences, points, PairMap()

    def system(self, statistics: Fields) -> cython.int:
        frequencies: Repeated = repeated(statistics, wire.SYSTEM_CPU_FREQUENCY)
        cpu: int64_t = 0
        while next_value(cython.address(frequencies)):
            self.add(CPU_FREQUENCY, cpu, 0, frequencies.value)
            cpu += 1
        while next_field(cython.address(statistics)):
            tag: uint64_t = statistics.tag
            if tag in (wire.SYSTEM_FORKS, wire.SYSTEM_IRQ_TOTAL, wire.SYSTEM_SOFTIRQ_TOTAL):
                self.add(SYSTEM, 0, tag >> 3, statistics.value)
            elif tag not in (wire.SYSTEM_CPU_FREQUENCY, wire.SYSTEM_CPU_FREQUENCIES, wire.SYSTEM_END_TIME):
                entry: Fields = inside(cython.address(statistics))
                entry.end = entry.end if tag & 7 == BYTES else entry.at
                value: int64_t = find(entry, wire.PAIR_VALUE).value
                if tag in (
                    wire.SYSTEM_MEMINFO,
                    wire.SYSTEM_VMSTAT,
                    wire.SYSTEM_IRQ,
                    wire.SYSTEM_SOFTIRQ,
                    wire.SYSTEM_PSI,
                ):
                    self.add(SYSTEM, find(entry, wire.PAIR_KEY).value, tag >> 3, value)
                elif tag == wire.SYSTEM_CPU_TIMES:
                    self.add_numbers(entry, CPU_TIME)
                elif tag == wire.SYSTEM_DEVFREQ:
                    self.add_named(CLOCK_RATE, as_text(find(entry, wire.PAIR_NAME)), 0, value)
                elif tag == wire.SYSTEM_THERMAL:
                    self.add_named(SYSTEM, as_text(find(entry, wire.THERMAL_TYPE)), tag >> 3, value)
                else:
                    self.others += 1
        return 0

    def processes(self, statistics: Fields) -> cython.int:
        while next_field(cython.address(statistics)):
            if statistics.tag == wire.STATISTICS_PROCESS:
                self.add_numbers(inside(cython.address(statistics)), PROCESS)
        return 0

    def battery(self, counters: Fields) -> cython.int:
        name: Span = as_text(find(counters, wire.BATTERY_NAME))
        while next_field(cython.address(counters)):
            if counters.tag & 7 == VARINT:
                self.add_named(BATTERY, name, counters.tag >> 3, cython.cast(int64_t, counters.value))
            elif counters.tag & 7 == FIXED32:
                self.add_named(BATTERY, name, counters.tag >> 3, as_float(counters.value))
        return 0

    def rails(self, rails: Fields) -> cython.int:
        """A reading may have a time of its own."""
        time: int64_t = self.sequences.time
        clock: int32_t = self.sequences.clock
        session: uint64_t = find(rails, wire.RAILS_SESSION).value
        machine: uint64_t = self.sequences.current.machine
        while next_field(cython.address(rails)):
            if rails.tag != wire.RAIL_DESCRIPTOR and rails.tag != wire.RAIL_READING:
                continue
            rail: Fields = inside(cython.address(rails))
            index: uint32_t = find(rail, wire.RAIL_INDEX).value
            name: cython.pointer[int64_t] = self.rail_names.slot(machine << 32 | index, session)
            if rails.tag == wire.RAIL_DESCRIPTOR:
                name[0] = self.sequences.string(find(rail, wire.RAIL_NAME))
                continue
            self.sequences.time, self.sequences.clock = time, clock
            if find(rail, wire.RAIL_TIME_MS).tag:
                self.sequences.set_time(find(rail, wire.RAIL_TIME_MS).value * 1_000_000, wire.BOOT_TIME)
            self.add(POWER_RAIL, index, max(name[0], 0), find(rail, wire.RAIL_ENERGY).value)
        return 0

    def add_numbers(self, message: Fields, source: int32_t) -> cython.int:
        """For a message whose first field is a CPU or a process, and whose other numbers are its counters."""
        owner: uint32_t = find(message, wire.PAIR_KEY).value
        while next_field(cython.address(message)):
            is_flag: cython.bint = source == PROCESS and message.tag == wire.PROCESS_PEAK_RESETTABLE
            if message.tag & 7 == VARINT and message.tag != wire.PAIR_KEY and not is_flag:
                self.add(source, owner, message.tag >> 3, cython.cast(int64_t, message.value))
        return 0

    def add(self, source: int32_t, owner: int64_t, item: int32_t, value: cython.double) -> cython.int:
        subject: int32_t = self.points.subject(Subject(owner, source, item, 0, self.sequences.current.machine))
        return self.points.add_value(self.sequences.time, self.sequences.clock, subject, value)

    def add_named(self, source: int32_t, name: Span, item: int32_t, value: cython.double) -> cython.int:
        subject: int32_t = self.points.named(Subject(0, source, item, 0, self.sequences.current.machine), name)
        return self.points.add_value(self.sequences.time, self.sequences.clock, subject, value)
