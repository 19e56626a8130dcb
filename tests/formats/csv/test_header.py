import pytest

from zonestore.formats.csv.header import possible_headers


@pytest.mark.parametrize(
    ("first_line", "found"), [("{run 1}", 2), ('{"a": 1,', 0), ("{", 0), ("[{", 0), ("[run 1]", 2)]
)
def test_a_title_in_brackets_is_no_json(first_line, found):
    assert len(list(possible_headers(f"{first_line}\nname,start\n".encode()))) == found
