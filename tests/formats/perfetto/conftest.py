from unittest import mock

import pytest

import zonestore
from zonestore.ingest import limits


@pytest.fixture
def read(tmp_path):
    def read(*packets, budget=limits.DEFAULT, **options):
        (tmp_path / "trace").write_bytes(b"".join(packets))
        with mock.patch.object(limits, "DEFAULT", budget):
            return zonestore.open(tmp_path / "trace", **options)

    return read
