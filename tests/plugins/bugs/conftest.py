"""The bot with a Bugzilla, under the rules of the manual's example."""

import pytest

from prowbot.simulator.bugzilla import BugzillaSimulator
from prowbot.testing import Bot
from tests.plugins.bugs.example import RULES, title


@pytest.fixture
def flavour():
    return "redhat"


@pytest.fixture
async def bugzilla(flavour, clock):
    async with BugzillaSimulator(flavour, clock) as simulator:
        yield simulator
    assert simulator.problems == []


@pytest.fixture
async def bot(github, bugzilla, request, tmp_path, database_url):
    mark = request.node.get_closest_marker("config")
    bot = Bot(github, tmp_path, database_url)
    bot.settings |= bugzilla.settings
    bot.configure(**{"plugins": "bugzilla hold", "plugins_yaml": RULES} | (mark.kwargs if mark else {}))
    await bot.start()
    yield bot
    loose_ends = await bot.loose_ends()
    await bot.stop()
    assert loose_ends == []


@pytest.fixture
def repo(repo):
    repo.create_branch("release-4.10")
    repo.create_branch("release-4.9")
    return repo


@pytest.fixture
def bug(bugzilla):
    """Valid for `main`."""
    return bugzilla.file(target_release="4.11.0")


@pytest.fixture
def fix(repo, erin):
    return lambda bug, by=erin, **details: by.open_pull(repo, title=title(bug), **details)


@pytest.fixture
def said(bot):
    return lambda pull: bot.topic(pull, "bug").body
