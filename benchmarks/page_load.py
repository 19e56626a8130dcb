"""How long a page takes from being opened until it can be used: `python -m benchmarks.page_load report.html`."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, Playwright, sync_playwright

# Playwright's own flags already keep Chromium from calling home.
_FLAGS = ["--disable-gpu", "--disable-quic"]
# Firefox resolves no name and uses no proxy, so it reaches only an address that a test gives it in digits.
_PREFERENCES: dict[str, str | float | bool] = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "browser.region.network.url": "",
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    # Spare processes only cost time.
    "dom.ipc.processPrelaunch.enabled": False,
}
# Charts draw themselves once they have a width, which is in the frame after the page is filled.
_TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
_users: list[Playwright] = []


@contextmanager
def chromium() -> Iterator[Browser]:
    """The Chromium on PATH, headless."""
    program = _program("chromium")
    with _playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser:
        yield browser


@contextmanager
def firefox() -> Iterator[Browser]:
    """The Firefox on PATH, headless. Playwright drives a stock Firefox through WebDriver BiDi."""
    program = _program("firefox-esr", "firefox")
    # Without this, a released Firefox ignores the preference that turns its remote settings off.
    environment: dict[str, str | float | bool] = {**os.environ, "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    with (
        _playwright() as playwright,
        playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=_PREFERENCES, env=environment
        ) as browser,
    ):
        yield browser


def _program(*names: str) -> str:
    if (path := next(filter(None, map(shutil.which, names)), None)) is None:
        raise FileNotFoundError(f"{names[0]} is not on PATH; on Debian, `apt-get install {names[0]}` provides it")
    return path


@contextmanager
def _playwright() -> Iterator[Playwright]:
    """A thread can run only one, so browsers that are open together share it."""
    _users.append(_users[0] if _users else sync_playwright().start())
    try:
        yield _users[0]
    finally:
        playwright = _users.pop()
        if not _users:
            playwright.stop()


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
