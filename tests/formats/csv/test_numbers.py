import pyarrow as pa

from zonestore.formats.csv.numbers import integers


def test_a_whole_number_may_be_both_padded_and_grouped():
    texts = pa.array(["01,000", "007.000", "1,000", "0", "010"], pa.large_string())
    assert integers(texts, "here").to_pylist() == [1000, 7000, 1000, 0, 10]
