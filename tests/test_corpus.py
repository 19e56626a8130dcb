"""Every trace with expected values gives them, both directly and through a `.zones` file."""

import pytest
from expected import SAMPLES, all_inputs, check, expected_of, readable_inputs, short_name

import zonestore
from zonestore.formats import READERS


def test_a_clone_has_a_sample_for_every_reader():
    formats = set()
    for path in readable_inputs():
        if path.is_relative_to(SAMPLES):
            with zonestore.open(path) as trace:
                formats.add(trace.info()["format"])
    assert formats >= set(READERS)


@pytest.mark.parametrize("path", all_inputs(), ids=short_name)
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
