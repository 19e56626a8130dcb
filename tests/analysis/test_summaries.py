import pyarrow as pa

import zonestore


def test_a_key_may_have_the_name_of_a_figure_and_nulls_form_a_group():
    table = {"name": ["a"] * 4, "start_ns": [0, 10, 20, 30], "duration_ns": [1, 2, 3, 4], "timed": ["x", "x", None, ""]}
    stats = zonestore.open(pa.table(table)).stats(by=["timed"])
    assert stats.select("timed", "count", "total_ns", "min_ns", "max_ns").rows() == [
        ("", 1, 4, 4, 4),
        ("x", 2, 3, 1, 2),
        (None, 1, 3, 3, 3),
    ]
