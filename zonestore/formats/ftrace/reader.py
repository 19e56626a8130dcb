"""Reads ftrace text."""

import struct
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np

from zonestore.formats.ftrace import _lines
from zonestore.formats.ftrace.containers import pieces
from zonestore.formats.ftrace.kernel import KernelEvents
from zonestore.formats.ftrace.processes import Processes
from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.formats.source import Source
from zonestore.ingest import Ingest, Lane
from zonestore.model.errors import InputError
from zonestore.model.warnings import Problem

_TASK_HEAD = struct.Struct("=ii")
_BATCH_BYTES = 2 << 20


def read(source: Source, ingest: Ingest, threads: Iterable[tuple[int, int, Lane]] = ()) -> None:
    """`threads` are those that the file around the text gave zones: the pid, the tid and the lane of each."""
    processes = Processes(ingest)
    with closing(KernelEvents(ingest, processes)) as kernel:
        scanner: Any = _lines.Scanner(kernel.events)  # type: ignore[call-arg]
        markup_lines = bad_line = 0
        has_markup = False
        for lines, is_data in pieces(source):
            if not is_data:
                has_markup = scanner.in_preamble = True
                markup_lines += lines.count(b"\n")
                continue
            if has_markup and scanner.in_preamble and lines.lstrip().startswith((b"{", b"[")):
                ingest.report.skip("JSON blocks of the page")
            scanner.scan(lines)
            if scanner.bad_lines and not bad_line:
                bad_line = markup_lines + scanner.first_bad_line
            if kernel.events.size > _BATCH_BYTES:
                kernel.set_aside()
        if scanner.bad_lines and not scanner.tasks.count:
            raise InputError(
                f"no line can be read as an ftrace event, starting with line {bad_line}; times must be in seconds, "
                "so record with the trace_clock boot, mono or local, and without the option latency-format"
            )
        if has_markup and not scanner.tasks.count:
            raise InputError("the systrace page holds no ftrace events")
        ingest.report.warn(Problem.FTRACE_LINE_SKIPPED, scanner.bad_lines, position=f"line {bad_line}")
        for task, time_ns in zip(scanner.tasks.values().to_pylist(), scanner.task_times.copy(np.int64), strict=True):
            tid, pid = _TASK_HEAD.unpack_from(task)
            name = task[_TASK_HEAD.size :].decode(errors="replace")
            if pid != UNKNOWN_PID:
                processes.pids[tid] = pid
            if name not in ("<...>", f"<{tid}>"):
                processes.name_thread(tid, pid, name, int(time_ns))
        kernel.add_zones()
        processes.end_zones()
        for pid, tid, lane in threads:
            processes.adopt_thread(pid, tid, lane)
        kernel.describe_threads()
        kernel.add_layers()
