"""Coverage-guided fuzzing of every parser. `docs/limits.md` says how to run it."""

import os

os.environ["ZONESTORE_CACHE"] = "off"
