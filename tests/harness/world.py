"""A repository, its people and a running bot. Each action of a person returns once the bot has dealt with it.

    alice    admin; approves at the root         dave     member with read access
    bob      write; approves `api/`, reviews     erin     member with read access; owns nothing
    carol    write; approves `docs/`, reviews    oscar    a stranger

Choose plugins and config with `@pytest.mark.config("hold lgtm", plugins_yaml=..., prowbot_yaml=...)`, on a test or
as a module's `pytestmark`; the nearest value of each argument wins. `files=` adds to the repository's files.
"""

import pytest
import structlog

from prowbot.model.clock import ManualClock
from prowbot.simulator import Simulator
from tests.harness.bot import Bot

FILES = {
    "README.md": "# Widget\n",
    "OWNERS": "approvers: [alice]\nreviewers: [bob, carol]\n",
    "api/OWNERS": "approvers: [bob]\n",
    "api/types.py": "v0\n",
    "docs/OWNERS": "approvers: [carol]\n",
}
LABELS = ["kind/bug", "kind/feature", "area/api", "area/docs", "needs-kind", "triage/accepted", "lifecycle/stale"]
LABELS += ["do-not-merge/hold", "lgtm", "approved"]
ACCESS = {"alice": "admin", "bob": "write", "carol": "write", "dave": "read", "erin": "read"}


def pytest_configure():
    """structlog's default tracebacks take seconds each to draw."""
    renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, structlog.processors.add_log_level, renderer]
    )


@pytest.fixture
def wishes(request):
    merged = {"plugins": "assign label lifecycle hold lgtm approve"}
    for mark in reversed(list(request.node.iter_markers("config"))):
        merged |= dict(zip(["plugins"], mark.args, strict=False)) | mark.kwargs
    return merged


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def github(tmp_path, clock):
    async with Simulator(tmp_path / "github", clock) as simulator:
        yield simulator
    assert simulator.problems == []


@pytest.fixture
def late_start():
    """For a fixture that will configure the bot and start it. Until then it is not running."""


@pytest.fixture
async def bot(github, wishes, tmp_path, database_url, request):
    bot = Bot(github, tmp_path, database_url)
    bot.configure(**{key: value for key, value in wishes.items() if key != "files"})
    if "late_start" not in request.fixturenames or {"pull", "issue", "visitor"} & {*request.fixturenames}:
        await bot.start()
    yield bot
    loose_ends = await bot.loose_ends()
    await bot.stop()
    assert loose_ends == []


@pytest.fixture
def repo(github, bot, wishes):
    files = {path: text for path, text in (FILES | wishes.get("files", {})).items() if text is not None}
    repo = github.create_repo("acme/widget", files, LABELS)
    for login, level in ACCESS.items():
        repo.add_member(github.person(login), level)
    return repo


def _person(login):
    return pytest.fixture(lambda github: github.person(login), name=login)


alice, bob, carol, dave, erin, oscar = map(_person, [*ACCESS, "oscar"])


@pytest.fixture
async def pull(repo, erin):
    """By erin, changing a file that bob owns."""
    return await erin.open_pull(repo, files={"api/types.py": "v1\n"})


@pytest.fixture
async def issue(repo, erin):
    return await erin.open_issue(repo)
