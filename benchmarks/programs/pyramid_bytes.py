"""Prints the size of the pyramid of a file's zones."""

import sys

import zonestore

with zonestore.open(sys.argv[1]) as trace:
    print(trace._dataset.parts[0].store.array("pyramid", "length").sum())
