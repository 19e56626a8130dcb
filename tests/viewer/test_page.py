"""Drives the timeline in a browser: as `view` serves it, and as a report carries it."""

import re
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect

import zonestore
from benchmarks.page_load import chromium, firefox

EPOCH, MS = 1_700_000_000_123_456_789, 10**6
HOSTILE = "</script><img src=http://127.0.0.1:9/x onerror=console.error(1)>"
# The middle of a level of the first thread: below the frames and the context's heading.
FIRST_LEVEL_Y, LEVEL_HEIGHT = 22 + 26 + 2 + 8, 18
# Chromium warns if one canvas is read again and again, so this reads a copy.
ROW_OF_PIXELS = """(canvas, y) => {
  const copy = new OffscreenCanvas(canvas.width, 1).getContext("2d");
  copy.drawImage(canvas, 0, -y);
  return [...copy.getImageData(0, 0, canvas.width, 1).data];
}"""
MATCH = [0xFF, 0xD2, 0x1F, 0xFF]


def write(path, slowdown=1):
    with zonestore.Writer(path) as out:
        game = out.context("game")
        main, stream, queue = game.track("main"), out.context("GPU", "gpu").track("stream"), game.counter("queue")
        for frame in range(10):
            start, length = EPOCH + frame * 10 * MS * slowdown, (8 if frame == 6 else 4) * MS * slowdown
            out.frame(start, length)
            main.add("frame", start, length, args={"note": HOSTILE})
            main.add("launch", start + MS, 7, correlation_id=frame)
            main.add(HOSTILE, start + 2 * MS, MS)
            stream.add("blur", start + 2 * MS, MS * slowdown, correlation_id=frame)
            queue.add(start, frame)
        for number in range(200):
            out.context(f"worker {number}").track("idle").add("tick", EPOCH + number, 5)
    return zonestore.open(path)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    with write(tmp_path_factory.mktemp("page") / "game.zones") as opened:
        yield opened


@pytest.fixture(scope="module")
def addresses(trace, tmp_path_factory):
    trace.report().save(report := tmp_path_factory.mktemp("report") / "report.html")
    return {"served": trace.view().url, "carried": report.as_uri()}


@pytest.fixture(scope="module")
def running():
    """Starts a browser when it is first asked for."""
    with ExitStack() as stack:
        yield cache(lambda browser: stack.enter_context(browser()))


@pytest.fixture
def visit(running, browser):
    """The test fails if the page logs anything, or asks anyone else for anything."""
    page, problems = running(browser).new_page(viewport={"width": 1300, "height": 900}), []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.stack))

    def open_page(address):
        own = (address.partition("?")[0].partition("#")[0], "data:")
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        page.goto(address)
        return drawn(page)

    yield open_page
    page.close()
    assert problems == []


@pytest.fixture
def page(visit, addresses, source):
    return visit(addresses[source])


everywhere = pytest.mark.parametrize(
    ("browser", "source"), [(chromium, "served"), (chromium, "carried"), (firefox, "served")]
)


def drawn(page):
    page.wait_for_selector(".timeline[aria-busy=false]")
    return page


def show(page, since, until):
    page.evaluate(
        "(hash) => new Promise((done) => { onhashchange = done; location.hash = hash })", f"time={since}_{until}"
    )
    return drawn(page)


def pixels(page, level):
    return np.reshape(
        page.locator(".sight canvas").first.evaluate(ROW_OF_PIXELS, FIRST_LEVEL_Y - 7 + level * LEVEL_HEIGHT), (-1, 4)
    )


def point(page, share, y):
    canvas = page.locator(".sight canvas").first
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    return box["x"] + share * box["width"], box["y"] + y


def shown_time(page, before):
    page.wait_for_function("(before) => location.hash.includes('time=') && !location.hash.includes(before)", arg=before)
    return tuple(map(int, re.findall(r"time=(-?\d+)_(-?\d+)", page.url)[0]))


@everywhere
def test_what_is_drawn_is_what_a_search_finds(page, trace):
    for since, until in ((-MS, 99 * MS), (29 * MS, 33 * MS), (31 * MS - 20, 31 * MS + 30)):
        show(page, since, until)
        for level in (0, 1):
            filled = pixels(page, level)[:, 3] == 255
            zones = trace.search(track="main", where=f"depth={level}", since=since, until=until)
            starts, lengths = (zones[name].to_numpy() for name in ("offset_ns", "duration_ns"))
            lefts, rights = ((times - since) * len(filled) // (until - since) for times in (starts, starts + lengths))
            certain, possible = np.zeros((2, len(filled)), bool)
            for left, right in zip(lefts.clip(0), rights, strict=True):
                certain[left + 1 : max(right - 1, 0)] = possible[max(left - 2, 0) : right + 3] = True
                assert filled[max(left - 1, 0) : left + 2].any()
            assert (filled >= certain).all() and (filled <= possible).all() and filled.any()


@everywhere
def test_a_search_marks_its_matches_and_steps_to_exact_times(page):
    show(page, 0, 100 * MS)
    page.get_by_label("Search zones").fill("LAUNCH")
    expect(page.locator(".timeline > .toolbar .status")).to_have_text("10 found")
    assert np.count_nonzero(np.diff((pixels(drawn(page), 1) == MATCH).all(axis=1).astype(int)) == 1) == 10
    for key, frame in (("Enter", 0), ("Enter", 1), ("Shift+Enter", 0), ("Shift+Enter", 9)):
        page.keyboard.press(key)
        expect(page.locator(".details")).to_contain_text(f"{EPOCH + (10 * frame + 1) * MS} ns")
    page.get_by_label("Filter rows").fill("no such row")
    expect(page.get_by_text("No row has these words")).to_be_visible()
    page.locator(".details").get_by_role("button", name="blur").click()
    expect(page.get_by_label("Filter rows")).to_have_value("")
    expect(page.locator(".details .stack li")).to_have_text(["launch", "frame"])
    expect(page.locator(".standing")).to_contain_text("of the 10 of this name")


@everywhere
def test_text_stays_text_and_the_address_holds_the_choice(page):
    show(page, 0, 4 * MS)
    page.mouse.click(*point(page, 0.6, FIRST_LEVEL_Y + LEVEL_HEIGHT))
    expect(page.locator(".details h3")).to_have_text(HOSTILE)
    page.wait_for_url(re.compile("chosen0"))
    page.keyboard.press("f")
    since, until = shown_time(page, "time=0_")
    assert 1.9 * MS < since < 2 * MS and 3 * MS < until < 3.1 * MS
    page.reload()
    expect(page.locator(".details h3")).to_have_text(HOSTILE)
    page.go_back()
    assert shown_time(page, f"time={since}_") == (0, 4 * MS)


@everywhere
def test_keys_wheel_and_drags_move_it_and_choose_a_range(page):
    show(page, 0, 100 * MS)
    page.mouse.click(*point(page, 0.64, 10))
    expect(page.locator(".details h3")).to_contain_text("Frame 6: 8.00 ms")
    height = page.locator(".details").bounding_box()["height"]
    page.get_by_label("Height of the panel").press("ArrowUp")
    assert page.locator(".details").bounding_box()["height"] == pytest.approx(height + 40, abs=1)
    page.keyboard.down("Shift")
    page.mouse.move(*point(page, 0.095, 60))
    page.mouse.down()
    page.mouse.move(*point(page, 0.295, 60), steps=3)
    page.mouse.up()
    page.keyboard.up("Shift")
    expect(page.locator(".details tbody tr").first.locator("td")).to_contain_text(["frame", "2", "8.00 ms"])
    page.keyboard.press("w")
    since, until = shown_time(page, "time=0_")
    assert 0 < since < 29 * MS < until < 100 * MS
    page.mouse.down()
    page.mouse.move(*point(page, 0.1, 60), steps=3)
    page.mouse.up()
    later = shown_time(page, f"time={since}_")
    assert later[0] > since and abs(np.diff(later)[0] - (until - since)) < 2
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Fit what is chosen")


@everywhere
def test_rows_fold_pin_and_are_filtered(page):
    titles = page.locator(".title .fold > span:last-child")
    assert 10 < titles.count() < 60
    page.get_by_role("button", name="Pin main").click()
    page.get_by_label("Filter rows").fill("worker 199")
    expect(titles).to_have_text(["worker 199", "idle", "main"])
    page.get_by_label("Filter rows").fill("")
    page.get_by_role("button", name="CPU game").click()
    expect(titles.nth(1)).to_have_text("GPU")
    page.wait_for_url(re.compile("rows0=c0"))
    page.reload()
    expect(titles.nth(1)).to_have_text("GPU")
    expect(page.get_by_role("button", name="Pin main")).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize("browser", [chromium])
def test_a_zone_that_the_details_would_cover_stays_in_sight_also_after_a_reload(visit, tmp_path):
    with zonestore.Writer(tmp_path / "deep.zones") as out:
        thread = out.context("game").track("main")
        for depth in range(40):
            thread.add(f"depth {depth}", depth, 1000 - 2 * depth)
    with zonestore.open(tmp_path / "deep.zones") as deep:
        page = visit(deep.view().url)
        page.mouse.click(*point(page, 0.5, 700))
        page.wait_for_url(re.compile("chosen0.*top0|top0.*chosen0"))
        top = int(re.findall(r"top0=(\d+)", page.url)[0])
        page.reload()
        page.wait_for_function("(top) => Math.round(document.querySelector('.rows')?.scrollTop) === top", arg=top)


@pytest.mark.parametrize("browser", [chromium])
def test_following_an_address_adds_no_step_for_back_even_if_the_server_is_slow(visit, addresses):
    page, held = visit(addresses["served"]), []
    page.route("**/describe?*", lambda route: held.append(route))
    steps = page.evaluate("location.hash = 'chosen0=zones_0'; history.length")
    page.wait_for_timeout(400)
    held[0].continue_()
    page.wait_for_url(re.compile("chosen0.*time|time.*chosen0"))
    assert page.evaluate("history.length") == steps


@pytest.mark.parametrize("browser", [chromium])
def test_a_base_lies_beneath_and_is_aligned_on_a_frame(visit, trace, tmp_path):
    with write(tmp_path / "slow.zones", 2) as slow:
        page = show(visit(slow.view(base=trace).url), 0, 200 * MS)
        red, _, blue, _ = pixels(page, 0)[12]
        assert red > blue + 100
        page.mouse.click(*point(page, 0.62, 10))
        page.get_by_role("button", name="Align the runs here").click()
        page.wait_for_url(re.compile(f"aligned={60 * MS}"))


@pytest.mark.parametrize(("browser", "source"), [(chromium, "served")])
def test_the_critical_path_stands_out_and_stays_in_the_address(page):
    show(page, 0, 20 * MS)
    page.evaluate(f"location.hash += '&range0={10 * MS}_{14 * MS}_1'")
    expect(page.locator(".details")).to_contain_text("Frame 1")
    page.get_by_role("button", name="Critical path").click()
    for _ in range(2):
        expect(page.locator(".details")).to_contain_text("On the path")
        opacities = pixels(drawn(page), 0)[:, 3]
        off_path, on_path = (opacities[len(opacities) * ms // 20] for ms in (2, 12))
        assert 0 < off_path < 128 < on_path
        page.wait_for_function("() => location.hash.includes('path0=')")
        page.reload()
