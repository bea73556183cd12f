"""What the workers of several plugins need to reach a repository through git."""

from contextlib import AbstractAsyncContextManager

from prowbot.api import Mirror, TaskContext, WorkerPool
from prowbot.engine.repos import mirrors
from prowbot.engine.shadow.options import is_shadowed
from prowbot.git import Identity

GIT = WorkerPool("git", size=8)  # they mostly wait for the network


def open_mirror(ctx: TaskContext, repo: str) -> AbstractAsyncContextManager[Mirror]:
    return mirrors.open_mirror(ctx.services, repo, is_shadowed(ctx.config, repo))


async def committer(ctx: TaskContext) -> Identity:
    login = await ctx.services.github.login()
    return Identity(login, f"{login}@users.noreply.github.com")
