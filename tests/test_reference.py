from reference.page import PAGE, page


def test_the_reference_page_is_up_to_date():
    advice = "run `make reference`; what the page gains is promised, and what it loses needs a step in CHANGELOG.md"
    assert PAGE.read_text(encoding="utf-8").splitlines() == page().splitlines(), advice
