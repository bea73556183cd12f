"""What the workers of several plugins need to reach a repository through git."""

from contextlib import AbstractAsyncContextManager

from prowbot.engine import mirroring
from prowbot.engine.shadow.options import is_shadowed
from prowbot.engine.tasks.task import Crew, Workshop
from prowbot.git import Identity, Mirror

GIT = Crew("git", size=8)  # they mostly wait for the network


def open_mirror(shop: Workshop, repo: str) -> AbstractAsyncContextManager[Mirror]:
    return mirroring.open_mirror(shop.services, repo, is_shadowed(shop.config, repo))


async def committer(shop: Workshop) -> Identity:
    login = await shop.services.github.login()
    return Identity(login, f"{login}@users.noreply.github.com")
