"""How long a page takes from being opened until it can be used: `python -m benchmarks.page_load report.html`."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

# Playwright's own flags already keep Chromium from calling home.
_FLAGS = ["--disable-gpu", "--disable-quic"]
# Charts draw themselves once they have a width, which is in the frame after the page is filled.
_TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@contextmanager
def chromium() -> Iterator[Browser]:
    """The Chromium on PATH, headless."""
    if (program := shutil.which("chromium")) is None:
        raise FileNotFoundError("chromium is not on PATH; on Debian, `apt-get install chromium` provides it")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser:
        yield browser


def load(page: Page, path: Path) -> None:
    """Returns when every view is drawn and answers input."""
    page.goto(path.resolve().as_uri())
    page.wait_for_selector("main[aria-busy=false]", state="attached")
    page.evaluate(_TWO_FRAMES)


def seconds_until_usable(path: Path) -> float:
    """In a new tab of a browser that is already running, with the network off."""
    with chromium() as browser:
        page = browser.new_page(offline=True, viewport={"width": 1400, "height": 900})
        start = time.perf_counter()
        load(page, path)
        return time.perf_counter() - start


if __name__ == "__main__":
    print(f"{seconds_until_usable(Path(sys.argv[1])):.2f} s")
