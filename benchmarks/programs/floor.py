"""What no import can avoid: starting Python, and reading and decompressing the file."""

import sys
from pathlib import Path
from types import SimpleNamespace

path = Path(sys.argv[1])
with path.open("rb") as file:
    if path.suffix == ".tracy":
        from zonestore.formats.tracy.container import Blocks

        with Blocks(file, SimpleNamespace()) as blocks:
            print(sum(len(block) for some in blocks for block in some))
    else:
        buffer = bytearray(1 << 20)
        print(sum(iter(lambda: file.readinto(buffer), 0)))
