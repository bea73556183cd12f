"""What the workers of several plugins need to reach a repository through git."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from prowbot.engine.errands import Crew, Workshop
from prowbot.git import Identity, Mirror, Remote

GIT = Crew("git", size=4)


async def remote_of(shop: Workshop, repo: str) -> Remote:
    github = shop.services.github
    return Remote(github.git_url(repo), await github.token_for(repo))


@asynccontextmanager
async def open_mirror(shop: Workshop, repo: str) -> AsyncIterator[Mirror]:
    async with shop.services.mirrors.open(repo, await remote_of(shop, repo)) as mirror:
        yield mirror


async def committer(shop: Workshop) -> Identity:
    login = await shop.services.github.login()
    return Identity(login, f"{login}@users.noreply.github.com")
