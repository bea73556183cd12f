"""The commands that start jobs."""

from functools import partial

from prowbot.api import OPEN_PULL_REQUESTS, Context, Effect, Effects, Refuse, facts, permission
from prowbot.engine.commands.parser import is_reversal
from prowbot.plugins.jobs.trigger.declaration import plugin
from prowbot.plugins.jobs.trigger.preparing import Workflows
from prowbot.plugins.jobs.trigger.selection import ALL, Wish
from prowbot.plugins.jobs.trigger.starting import commanded
from prowbot.plugins.jobs.trigger.trust import pull_is_trusted, too_late, trusted

MAX_NAMES = 50


@permission("anyone if the author is one of those or it has `ok-to-test`")
async def on_trusted_pulls(ctx: Context) -> bool:
    return await pull_is_trusted(ctx)


starts_jobs = partial(plugin.command, on=OPEN_PULL_REQUESTS, allow=trusted | on_trusted_pulls, needs=[facts.fresh_pull])


@starts_jobs("/test [JOBS...]")
async def test(ctx: Context, jobs: list[str]) -> Effects:
    """Run these jobs, whatever files changed. `/test all` runs the automatic ones, and `/test ?` lists all.

    Someone with write access who starts a job that has secrets lets this commit have them.
    """
    has_all = ALL in map(str.lower, jobs) and not any(map(is_reversal, jobs))
    if jobs in ([], ["?"]):
        yield commanded(ctx, Wish.LIST)
    elif has_all and len(jobs) == 1:
        yield await _start(ctx, Wish.AUTOMATIC, (ALL,), Workflows.RERUN)
    elif len(jobs) > MAX_NAMES:
        yield Refuse(f"`/test` takes at most {MAX_NAMES} names, so nothing was started.")
    else:
        yield await _start(ctx, Wish.NAMED, tuple(jobs), Workflows.RERUN if has_all else None)


@starts_jobs("/retest")
async def retest(ctx: Context) -> Effects:
    """Run the jobs that have failed, and the automatic ones that have not run."""
    yield await _start(ctx, Wish.FAILED, workflows=Workflows.RERUN)


@starts_jobs("/retest-required")
async def retest_required(ctx: Context) -> Effects:
    """The same, without optional jobs."""
    yield await _start(ctx, Wish.FAILED_REQUIRED, workflows=Workflows.RERUN)


@starts_jobs("/test-manual-required")
async def test_manual_required(ctx: Context) -> Effects:
    """Run the required jobs that never start by themselves."""
    yield await _start(ctx, Wish.MANUAL_REQUIRED)


async def _start(ctx: Context, wish: Wish, names: tuple[str, ...] = (), workflows: Workflows | None = None) -> Effect:
    if ctx.moved_since and not await pull_is_trusted(ctx):
        return too_late(ctx)
    # `/retest` is typed by habit and by robots, so it says nothing about the code.
    vouches = not ctx.moved_since and wish not in (Wish.FAILED, Wish.FAILED_REQUIRED)
    return commanded(ctx, wish, names, workflows, vouches)
