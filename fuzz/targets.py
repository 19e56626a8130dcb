"""All that is fuzzed, by name. A target has `seeds()`, and `run(data)`, which raises on a finding."""

from fuzz.imports import IMPORTS
from fuzz.parsers import PARSERS

TARGETS = PARSERS | IMPORTS
