"""Speed and memory, beside the peers. `make bench` runs it, and docs/performance.md has the method."""

import os

# Each run imports afresh, and none touches the user's cache.
os.environ["ZONESTORE_CACHE"] = "off"
