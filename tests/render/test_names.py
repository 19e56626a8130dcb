from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from zonestore.render.names import shorten
from zonestore.render.pages import document
from zonestore.render.units import duration

pieces = st.sampled_from(["void ", "at::native::", "kernel<", "float, ", "計算", "\x1b", "x" * 40, ">"])


@given(st.sets(st.lists(pieces, max_size=12).map("".join), max_size=20), st.integers(16, 80))
def test_shortened_names_fit_and_stay_distinct(names, width):
    shown = shorten(names, width)
    assert len(set(shown.values())) == len(names)
    assert all(cell_len(text) <= width and "\x1b" not in text for text in shown.values())


def test_kernels_that_differ_late_show_where():
    common = "void at::native::elementwise_kernel<128, " + "at::native::Array<char*, 3>, " * 15
    shown = shorten([f"{common}{functor}<float>>(int)" for functor in ("AddFunctor", "MulFunctor")], 50)
    assert list(shown.values()) == [f"elementwise_kernel<128, …{name}Functor<float>>(int)" for name in ("Add", "Mul")]


def test_a_page_with_too_much_text_cuts_only_its_longest_names_and_keeps_them_apart(monkeypatch):
    monkeypatch.setattr(document, "MOST_CHARACTERS", 1004)
    table = document.NameTable()
    assert [table(name) for name in ("draw", "x" * 695 + " <Add>", "x" * 695 + " <Mul>")] == [0, 1, 2]
    short, first, second = table.forms()
    assert short == ["draw"]
    assert first[0] == second[0] == "x" * 500 + "… and 201 more characters"
    assert first[-1].endswith("Add>")
    assert second[-1].endswith("Mul>")


def test_durations_keep_three_digits_across_units():
    shown = [duration(ns) for ns in (999, 1000, 999_499, 999_500, 12_345_678, 3600 * 10**9, None)]
    assert shown == ["999 ns", "1.00 us", "999 us", "1.00 ms", "12.3 ms", "3600 s", "-"]
