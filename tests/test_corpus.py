"""Every trace with expected values gives them, both directly and through a `.zones` file."""

import pytest
from expected import CORPUS, SAMPLES, SHARED, check, expected_of, inputs_in

import zonestore

FOLDERS = [
    *sorted(SAMPLES.glob("*")),
    SHARED / "cases",
    CORPUS / "chrome",
    CORPUS / "pytorch",
    CORPUS / "tracy",
    CORPUS / "tracy-cuda",
    CORPUS / "perfetto",
    CORPUS / "ftrace",
    CORPUS / "rocm",
    CORPUS / "nsight",
    CORPUS / "sycl",
]
TRACES = [path for folder in FOLDERS for path in inputs_in(folder)]


@pytest.mark.parametrize("path", TRACES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_gives_its_expected_values(path, tmp_path):
    expected = expected_of(path)
    if expected.get("error"):
        with pytest.raises(zonestore.InputError, match=path.name):
            zonestore.open(path)
        return
    with zonestore.open(path) as trace:
        check(trace, expected)
        trace.save(tmp_path / "saved.zones")
    with zonestore.open(tmp_path / "saved.zones") as trace:
        check(trace, expected)
