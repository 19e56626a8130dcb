import csv
import io
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import zonestore
from zonestore.formats.csv import numbers, reader

HEADERS = {
    "table": ["kind", "name", "start_ns", "end_ns"],
    "rocm": ["Domain", "Function", "Start_Timestamp", "End_Timestamp"],
}
FIRST_FIELDS = {"table": "cpu", "rocm": "MARKER_CORE_API"}
BASE_NS = 2**60 + 1

either_format = pytest.mark.parametrize("format", HEADERS)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "trace.csv"

    def opened(content, block_bytes=reader.BLOCK_BYTES):
        path.write_bytes(content)
        with mock.patch.object(reader, "BLOCK_BYTES", block_bytes):
            return zonestore.open(path)

    return opened


def saved(format, names, separator=",", line_end="\n"):
    rows = [[FIRST_FIELDS[format], name, BASE_NS + 10 * n, BASE_NS + 10 * n + 3] for n, name in enumerate(names)]
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=line_end)
    writer.writerows([HEADERS[format], *rows])
    return text.getvalue().encode()


def zones(trace):
    return trace.search().select("name", "start_ns", "duration_ns").rows()


def expected(names):
    return [(name, BASE_NS + 10 * n, 3) for n, name in enumerate(names)]


@either_format
@settings(max_examples=25)
@given(
    names=st.lists(st.text('aé,;|" ', max_size=6).map("<{}>".format), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    top=st.sampled_from(["", "\ufeff", "My trace\n\n"]),
    ends_in_line_end=st.booleans(),
    block_bytes=st.integers(1, 200),
)
def test_what_pythons_csv_module_writes_reads_back_in_blocks_of_any_size(
    opened, format, names, separator, line_end, top, ends_in_line_end, block_bytes
):
    content = top.encode() + saved(format, names, separator, line_end)
    trace = opened(content if ends_in_line_end else content.rstrip(), block_bytes)
    assert (zones(trace), trace.warnings) == (expected(names), [])


@either_format
@pytest.mark.parametrize("block_bytes", [7, 1000])
def test_a_cut_in_the_last_row_drops_only_that_row(opened, format, block_bytes):
    whole, content = saved(format, "ab"), saved(format, ["a", "b", "two\nlines"])
    for size in range(len(whole) + 1, len(content) - 1, 2):
        if not content[:size].endswith(b"\n"):
            trace = opened(content[:size], block_bytes)
            assert (zones(trace), [warning.code for warning in trace.warnings]) == (expected("ab"), ["truncated"])


@either_format
def test_bytes_that_are_not_utf8_are_reported_also_beside_an_uneven_row(opened, format):
    trace = opened(saved(format, ["café"]).decode().encode("cp1252") + b"1,2,3,4,5\n")
    assert zones(trace) == expected(["caf\N{REPLACEMENT CHARACTER}"])
    assert {warning.code: warning.count for warning in trace.warnings} == {"invalid_utf8": 1, "unreadable_row": 1}


@given(st.integers(0, 9 * 10**18 - 1), st.sampled_from(["", ",", ".", "'", " ", "\N{NO-BREAK SPACE}"]))
@example(2**53 + 1, ".")
def test_grouped_integers_are_exact(number, mark):
    texts = [f" {number:,} ".replace(",", mark), f"{number}.0", f"{number},00", "#REF!", f"{number}.5", None]
    assert numbers.integers(pa.array(texts, pa.large_string()), "").to_pylist() == [number] * 3 + [None] * 3


@given(st.integers(0, 9 * 10**18 - 1), st.sampled_from(".,"))
def test_an_integer_with_an_exponent_is_exact_if_it_shows_every_digit(number, mark):
    first, *others = str(number)
    text = f"{first}{mark}{''.join(others) or 0}E+{len(others):02}"
    assert numbers.integers(pa.array([text], pa.large_string()), "").to_pylist() == [number]


def test_an_exponent_that_hides_digits_is_refused():
    with pytest.raises(zonestore.InputError, match=r"t\.csv has lost digits, as in 9\.1234567803E\+14"):
        numbers.integers(pa.array(["9.1234567803E+14"], pa.large_string()), "t.csv")
