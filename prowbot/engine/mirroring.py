"""Opens a repository's mirror with the bot's own access."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from prowbot.git import Mirror, Mirrors, Remote
from prowbot.github import GitHub


async def remote_of(github: GitHub, repo: str) -> Remote:
    return Remote(github.git_url(repo), await github.token_for(repo))


@asynccontextmanager
async def open_mirror(github: GitHub, mirrors: Mirrors, repo: str) -> AsyncIterator[Mirror]:
    async with mirrors.open(repo, await remote_of(github, repo)) as mirror:
        yield mirror
