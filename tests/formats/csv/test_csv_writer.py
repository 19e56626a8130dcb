import csv
import io

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from zonestore.formats.csv import writer

texts = st.none() | st.text("a é,;\"'=+-@\t\r\n", max_size=4)


def written(columns):
    batch = pa.record_batch(columns)
    return b"".join(writer.pieces(batch.column_names, [writer.fields_of_batch(batch)])).decode()


@given(st.lists(st.tuples(st.none() | st.integers(-(2**63), 2**63 - 1), texts), min_size=1))
def test_pythons_csv_module_reads_the_values_back_with_formulas_guarded(rows):
    numbers, names = zip(*rows, strict=True)
    text = written({"number": pa.array(numbers, pa.int64()), "name": pa.array(names, pa.large_string())})
    guarded = [("'" if name and name[0] in "'=+-@\t\r" else "") + (name or "") for name in names]
    expected = [["" if number is None else str(number), name] for number, name in zip(numbers, guarded, strict=True)]
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["number", "name"], *expected]


def test_integers_of_every_length_are_written_in_full():
    numbers = [sign * (10**digits - less) for digits in range(19) for less in (0, 1) for sign in (1, -1)]
    numbers += [2**63 - 1, -(2**63)]
    assert written({"number": numbers}).split() == ["number", *map(str, numbers)]


def test_empty_text_differs_from_null_and_a_whole_float_from_an_integer():
    assert written({"name": ["", None], "load": [1.0, None]}) == 'name,load\n"",1.0\n,\n'
