import json
import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from zonestore.cli import main

# No test touches the user's cache, nor does a process that it starts.
os.environ["ZONESTORE_CACHE"] = "off"

pytest_plugins = ["object_storage"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=36, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=10)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs the command in this process."""

    def run(*arguments):
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run
