import pytest
from building import importing

import zonestore


def saved(path, *declarations):
    with importing(path) as ingest:
        for declaration in declarations:
            ingest.kinds["mine"].declare(*declaration)
    return path


@pytest.fixture
def kinds(tmp_path):
    path = saved(tmp_path / "a.zones", (7, "NET", {9: "send", 2: "bind"}), (1, "IO", ["read", "write"]), (0, "NONE"))
    return zonestore.open(path).kinds["mine"]


def test_iterating_gives_numbers_in_ascending_order(kinds):
    assert [(kind, kinds.operations(kind)) for kind in kinds] == [(0, []), (1, [0, 1]), (7, [2, 9])]


def test_names_and_numbers_are_found_from_each_other(kinds):
    assert (kinds.name(7), kinds.number("IO")) == ("NET", 1)
    assert (kinds.operation_name(7, 9), kinds.operation_number(1, "write")) == ("send", 1)


@pytest.mark.parametrize(
    ("method", "arguments", "error"),
    [
        ("name", [-1], zonestore.KindNotFoundError),
        ("number", ["GPU"], zonestore.KindNotFoundError),
        ("operations", [8], zonestore.KindNotFoundError),
        ("operation_name", [8, 0], zonestore.KindNotFoundError),
        ("operation_name", [1, 2], zonestore.OperationNotFoundError),
        ("operation_number", [1, "send"], zonestore.OperationNotFoundError),
    ],
)
def test_what_is_unknown_raises(kinds, method, arguments, error):
    with pytest.raises(error):
        getattr(kinds, method)(*arguments)


def test_of_recordings_that_disagree_the_first_keeps_its_numbers_and_no_name_is_lost(tmp_path):
    first = saved(tmp_path / "a.zones", (1, "IO", ["read", "write"]))
    second = saved(tmp_path / "b.zones", (1, "NET", ["send"]), (5, "IO", ["open", "read"]))
    kinds = zonestore.open([first, second]).kinds["mine"]
    assert [kinds.name(kind) for kind in kinds] == ["IO", "NET"]
    assert [kinds.operation_name(1, number) for number in kinds.operations(1)] == ["read", "write", "open"]
