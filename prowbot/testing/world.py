"""Fixtures for a repository, its people and a running bot. A person's action returns once the bot has dealt with it.

    alice    admin; approves at the root         dave     member with read access
    bob      write; approves `api/`, reviews     erin     member with read access; owns nothing
    carol    write; approves `docs/`, reviews    oscar    a stranger

Choose plugins and config with `@pytest.mark.config("hold lgtm", plugins_yaml=..., prowbot_yaml=...)`, on a test or
as a module's `pytestmark`; the nearest value of each argument wins. `files=` adds to the repository's files.
"""

import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Literal

import pytest
import pytest_asyncio
import structlog

from prowbot.model.clock import ManualClock
from prowbot.plugins import load_plugins
from prowbot.simulator import Person, Repo, Simulator, Thread
from prowbot.testing.bot import Bot

FILES = {
    "README.md": "# Widget\n",
    "OWNERS": "approvers: [alice]\nreviewers: [bob, carol]\n",
    "api/OWNERS": "approvers: [bob]\n",
    "api/types.py": "v0\n",
    "docs/OWNERS": "approvers: [carol]\n",
}
LABELS = ["kind/bug", "kind/feature", "area/api", "area/docs", "needs-kind", "triage/accepted", "lifecycle/stale"]
LABELS += ["do-not-merge/hold", "lgtm", "approved"]
ACCESS: dict[str, Literal["admin", "write", "read"]] = {
    "alice": "admin",
    "bob": "write",
    "carol": "write",
    "dave": "read",
    "erin": "read",
}
DEFAULT_PLUGINS = "assign label lifecycle hold lgtm approve"  # and every installed plugin


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "config(plugins, **files): the plugins to enable, and text for the config files")
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
    os.environ["no_proxy"] = f"{direct},127.0.0.1"  # a proxy cannot reach the simulator
    log_plainly()


def log_plainly() -> None:
    """Log with plain tracebacks. structlog's default ones take seconds each to draw."""
    renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, structlog.processors.add_log_level, renderer]
    )


@pytest.fixture
def marked_config(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The merged arguments of the test's `config` marks."""
    installed = [plugin.name for plugin in load_plugins() if plugin.package]
    merged = {"plugins": " ".join([DEFAULT_PLUGINS, *installed])}
    for mark in reversed(list(request.node.iter_markers("config"))):
        merged |= dict(zip(["plugins"], mark.args, strict=False)) | mark.kwargs
    return merged


@pytest.fixture
def clock() -> ManualClock:
    return ManualClock()


@pytest_asyncio.fixture
async def github(tmp_path: Path, clock: ManualClock) -> AsyncIterator[Simulator]:
    """The simulated GitHub. A request that it does not understand fails the test."""
    async with Simulator(tmp_path / "github", clock) as simulator:
        yield simulator
    assert simulator.problems == []


@pytest.fixture
def database_url(tmp_path: Path) -> str:
    """Override this fixture to run the bot on an empty PostgreSQL database."""
    return f"sqlite:///{tmp_path / 'prowbot.db'}"


@pytest.fixture
def starts_bot() -> bool:
    """Override this fixture with False to call `bot.start()` yourself."""
    return True


@pytest_asyncio.fixture
async def bot(
    github: Simulator, marked_config: dict[str, Any], tmp_path: Path, database_url: str, starts_bot: bool
) -> AsyncIterator[Bot]:
    """The running bot. An unread reply, a dead letter or work that is still failing at the end fails the test."""
    bot = Bot(github, tmp_path, database_url)
    bot.configure(**{key: value for key, value in marked_config.items() if key != "files"})
    if starts_bot:
        await bot.start()
    yield bot
    loose_ends = await bot.loose_ends()
    await bot.stop()
    assert loose_ends == []


@pytest.fixture
def repo(github: Simulator, bot: Bot, marked_config: dict[str, Any]) -> Repo:
    """The public repository `acme/widget`."""
    files = {path: text for path, text in (FILES | marked_config.get("files", {})).items() if text is not None}
    repo = github.create_repo("acme/widget", files, LABELS)
    for login, level in ACCESS.items():
        repo.add_member(github.person(login), level)
    return repo


def _person_fixture(login: str) -> object:
    return pytest.fixture(lambda github: github.person(login), name=login)


alice, bob, carol, dave, erin, oscar = map(_person_fixture, [*ACCESS, "oscar"])


@pytest_asyncio.fixture
async def pull(repo: Repo, erin: Person) -> Thread:
    """A pull request by erin that changes a file of bob's."""
    return await erin.open_pull(repo, files={"api/types.py": "v1\n"})


@pytest_asyncio.fixture
async def issue(repo: Repo, erin: Person) -> Thread:
    """An issue by erin."""
    return await erin.open_issue(repo)
