"""The timeline in Chromium: how soon it is drawn, how fast it follows, and how much memory it takes."""

import random
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Page

from benchmarks.measuring import ZONESTORE, Cost, program
from benchmarks.page_load import chromium
from benchmarks.rows import size, timing
from benchmarks.traces import capture, converted, generated, megabytes

_JUMPS = 100
_SHORTEST_NS = 1000
# Until the frame that shows the new view exactly has been drawn.
_JUMP = """(hash) => new Promise((done) => {
  const [timeline, start] = [document.querySelector(".timeline"), performance.now()];
  addEventListener("hashchange", () => new MutationObserver((_, observer) => {
    if (timeline.ariaBusy === "true") return;
    observer.disconnect();
    done(performance.now() - start);
  }).observe(timeline, { attributes: true }), { once: true });
  location.hash = hash;
})"""
_FRAME_GAPS = """(ms) => new Promise((done) => {
  const times = [];
  const tick = (now) => {
    times.push(now);
    if (now - times[0] < ms) requestAnimationFrame(tick);
    else done(times.slice(1).map((time, at) => time - times[at]));
  };
  requestAnimationFrame(tick);
})"""
_LATE_FRAME_MS = 25


def viewing(path: Path, subject: str, *, rows_px: int = 0) -> Iterator[str]:
    """The browser is already running, as a user's is. With `rows_px`, each jump also scrolls."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        start = time.perf_counter()
        with subprocess.Popen([ZONESTORE, "view", path, "--no-open"], stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(server.stdout.readline())  # type: ignore[union-attr]
                page.wait_for_selector(".timeline[aria-busy=false]")
                yield timing(f"{subject}: first drawn", Cost(time.perf_counter() - start), under_s=2)
                jumps = sorted(_jumps(page, rows_px))
                yield timing("Exact after a jump, p95", Cost(jumps[_JUMPS * 95 // 100 - 1] / 1000), under_s=0.15)
                yield size("Late frames while zooming, of 100", _late_share(page), "all", 100, most=0).replace(
                    " MB", ""
                )
                yield size("The server's peak", _peak_mb(server.pid), "the limit", 500, most=1)
                yield size("The page's peak", max(map(_peak_mb, _renderers(browser))), "the limit", 500, most=1)
            finally:
                server.terminate()


def _jumps(page: Page, rows_px: int) -> Iterator[float]:
    page.wait_for_url(re.compile("time="))
    since, until = map(int, re.findall(r"time=(-?\d+)_(\d+)", page.url)[0])
    chance, whole = random.Random(0), until - since
    for _ in range(_JUMPS):
        span = int(_SHORTEST_NS * (whole / _SHORTEST_NS) ** chance.random())
        first = since + chance.randrange(whole - span + 1)
        yield page.evaluate(_JUMP, f"time={first}_{first + span}&top0={chance.randint(0, rows_px)}")


def _late_share(page: Page) -> float:
    gaps = []
    page.keyboard.press("0")
    page.mouse.move(700, 400)
    for key in "wdsa":
        page.keyboard.down(key)
        gaps += page.evaluate(_FRAME_GAPS, 2500 if key in "ws" else 1000)
        page.keyboard.up(key)
    return 100 * sum(gap > _LATE_FRAME_MS for gap in gaps) / len(gaps)


def _renderers(browser: Browser) -> list[int]:
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return [process["id"] for process in processes if process["type"] == "renderer"]


def _peak_mb(process: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) * 1024 / 1e6


def twenty_million() -> Iterator[str]:
    zones, _ = converted(capture())
    nodes_mb = program("pyramid_bytes", zones, runs=1).answer / 1e6
    yield size("The pyramid of 20M zones", nodes_mb, "the rest", megabytes(zones) - nodes_mb, most=0.1)
    yield from viewing(zones, "20M zones")


def many_rows() -> Iterator[str]:
    zones, _ = converted(generated("shapes/50k-threads.json", "shapes", "threads", 50_000))
    yield from viewing(zones, "50,000 threads", rows_px=1_000_000)


BENCHMARKS = (twenty_million, many_rows)
