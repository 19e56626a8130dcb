"""Parses a Chrome trace, and prints its number of zones."""

import os
import sys
from pathlib import Path

import orjson

events = orjson.loads(Path(sys.argv[1]).read_bytes())["traceEvents"]
print(sum(event["ph"] == "X" for event in events), flush=True)
# Freeing the objects is no part of loading them.
os._exit(0)
