"""Opens a repository's mirror with the bot's own access."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from prowbot.git import Mirror, Mirrors, Remote
from prowbot.github import GitHub


async def remote_of(github: GitHub, repo: str) -> Remote:
    return Remote(github.git_url(repo), await github.token_for(repo))


@asynccontextmanager
async def open_mirror(github: GitHub, mirrors: Mirrors, repo: str, read_only: bool = False) -> AsyncIterator[Mirror]:
    async with mirrors.open(repo, replace(await remote_of(github, repo), read_only=read_only)) as mirror:
        yield mirror
