"""Reads lines of `name start_ns duration_ns` below the title `# ticks 1`."""

from typing import BinaryIO

import zonestore


def sniff(head: bytes) -> bool:
    return head.startswith(b"# ticks 1")


def read(file: BinaryIO, out: zonestore.Writer) -> None:
    thread = out.context("program").track("main")
    file.readline()
    for line in filter(bytes.strip, file):
        try:
            name, start_ns, duration_ns = line.decode().split()
            times = int(start_ns), int(duration_ns)
        except ValueError:
            out.dropped(line.decode(errors="replace").strip())
            continue
        thread.add(name, *times)
        if name == "frame":
            out.frame(*times)
