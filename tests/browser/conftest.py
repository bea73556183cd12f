"""Real Chromium. One browser serves all tests, each in a fresh context."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from prowbot.web.access.sessions import COOKIE

PROGRAMS = ["chromium-headless-shell", "chromium"]  # the first takes half the CPU time
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-startup-window",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",  # or each window first draws these unseen pages
    "--disable-back-forward-cache",  # or each link starts a process
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--remote-debugging-port=0",
]
PATIENCE_MS = 60_000


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The address at which the browser takes orders."""
    program = next(filter(None, map(shutil.which, PROGRAMS)), None) or pytest.skip("chromium is not on PATH")
    profile = tmp_path_factory.mktemp("chromium")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with (profile / "log").open("w") as log:
        command = [program, *FLAGS, *as_root, f"--user-data-dir={profile}"]
        browser = subprocess.Popen(command, stdout=log, stderr=log, process_group=0)
    try:
        yield f"http://127.0.0.1:{_port(browser, profile)}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(browser.pid, signal.SIGTERM)  # the program may be a script that passes no signal on
        browser.wait()


def _port(browser, profile: Path):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while browser.poll() is None and time.monotonic() < deadline:
        with suppress(FileNotFoundError, IndexError):
            return (profile / "DevToolsActivePort").read_text().split()[0]
        time.sleep(0.05)
    pytest.fail(f"chromium did not start:\n{(profile / 'log').read_text()}")


@asynccontextmanager
async def driving(chromium):
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.connect_over_cdp(chromium)


@asynccontextmanager
async def watched_page(browser):
    """Fails the test on a JavaScript error, a breach of the CSP, or a request that is not to loopback."""
    faults = []

    async def refuse(route):
        faults.append(f"a request to {route.request.url}")
        await route.abort()

    def hear(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    context = await browser.new_context()
    context.set_default_timeout(PATIENCE_MS)
    context.on("console", hear)
    context.on("weberror", lambda error: faults.append(f"a JavaScript error: {error.error}"))
    await context.route(lambda url: urlsplit(url).hostname not in ("127.0.0.1", "localhost"), refuse)
    yield await context.new_page()
    await context.close()
    assert not faults


@pytest.fixture
async def page(chromium):
    async with driving(chromium) as browser, watched_page(browser) as page:
        yield page


@pytest.fixture
async def operator_page(page, bot, operator):
    """The page, signed in to the harness's bot as the operator."""
    await page.context.add_cookies([{"name": COOKIE, "value": operator.token, "url": bot.app.url}])
    return page
