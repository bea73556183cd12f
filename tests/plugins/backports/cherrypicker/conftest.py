"""A repository with three release branches, of which `old` has its own `api/types.py`."""

import pytest


@pytest.fixture
def repo(repo):
    repo.create_branch("release-2", {"VERSION": "2\n"})
    repo.create_branch("release-1", {"VERSION": "1\n"})
    repo.create_branch("old", {"api/types.py": "the old way\n"})
    return repo


@pytest.fixture
async def merged(pull, alice):
    await alice.merge(pull)
    return pull


@pytest.fixture
def table(bot):
    """The state of each row of a pull request's comment, by its first cell and without its emoji."""

    def table(pull):
        comment = bot.topic(pull, "picks")
        rows = [line.split(" | ") for line in comment.body.splitlines() if line.startswith("| `")] if comment else []
        return {branch[2:].replace("`", ""): state.partition(" ")[2] for branch, state, _ in rows}

    return table


@pytest.fixture
def backports(github, repo):
    """The bot's pull requests, oldest first."""
    return lambda: [thread for thread in repo.threads if thread.is_pull and thread.author == github.bot_login]
