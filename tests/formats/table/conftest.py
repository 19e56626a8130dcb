import pytest

import zonestore


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("table")


@pytest.fixture(scope="module")
def open_csv(folder):
    def open_csv(text, **options):
        (folder / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return zonestore.open(folder / "table.csv", **options)

    return open_csv
