"""The commands that start jobs, and `/ok-to-test`."""

from dataclasses import replace
from functools import partial

from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, permission
from prowbot.engine.context import Context
from prowbot.engine.errands import Start
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects
from prowbot.model.effects import Effect, Refuse, SetLabel
from prowbot.plugins.trigger.declaration import plugin
from prowbot.plugins.trigger.options import OPTIONS
from prowbot.plugins.trigger.preparing import Workflows
from prowbot.plugins.trigger.selection import Wish
from prowbot.plugins.trigger.starting import commanded, request
from prowbot.plugins.trigger.trust import OK_TO_TEST, is_trusted, pull_is_trusted, testing_of

MAX_NAMES = 50


@permission("members and collaborators")
async def trusted(ctx: Context) -> bool:
    return await is_trusted(ctx, ctx.actor)


@permission("anyone if the author is one of those or it has `ok-to-test`")
async def on_trusted_pulls(ctx: Context) -> bool:
    return await pull_is_trusted(ctx)


starts_jobs = partial(plugin.command, on=OPEN_PULL_REQUESTS, allow=trusted | on_trusted_pulls, needs=[facts.fresh_pull])


@starts_jobs("/test [JOBS...]")
async def test(ctx: Context, jobs: list[str]) -> Effects:
    """Run these jobs, whatever files changed. `/test all` runs the automatic ones, and `/test ?` lists all."""
    if jobs in ([], ["?"]):
        yield commanded(ctx, Wish.LIST)
    elif jobs == ["all"]:
        yield await _start(ctx, Wish.AUTOMATIC, workflows=Workflows.RERUN)
    elif len(jobs) > MAX_NAMES:
        yield Refuse(f"`/test` takes at most {MAX_NAMES} names, so nothing was started.")
    else:
        yield await _start(ctx, Wish.NAMED, tuple(jobs))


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


@plugin.command("/ok-to-test", on=OPEN_PULL_REQUESTS, allow=trusted, needs=[facts.fresh_pull])
async def ok_to_test(ctx: Context) -> Effects:
    """Say that a stranger's code is safe to run, and run the automatic jobs."""
    if ctx.options(OPTIONS).ignore_ok_to_test:
        yield Refuse("`/ok-to-test` is switched off here. Start the jobs for this commit with `/test all`.")
    elif ctx.moved_since:
        yield _moved(ctx)
    else:
        yield Save(replace(await testing_of(ctx), ok_revision=ctx.revision))
        yield SetLabel(OK_TO_TEST)
        yield Start(request(ctx, Wish.AUTOMATIC, workflows=Workflows.APPROVE))


@plugin.command("/ok-to-test cancel", on=OPEN_PULL_REQUESTS, allow=trusted)
async def not_ok_to_test(ctx: Context) -> Effects:
    """Take that back. Jobs that are running go on."""
    yield SetLabel(OK_TO_TEST, False)


async def _start(ctx: Context, wish: Wish, names: tuple[str, ...] = (), workflows: Workflows | None = None) -> Effect:
    """A trusted person's word on a stranger's pull request is for the commit that they saw."""
    if ctx.moved_since and not await pull_is_trusted(ctx):
        return _moved(ctx)
    return commanded(ctx, wish, names, workflows)


def _moved(ctx: Context) -> Refuse:
    return Refuse(
        "nothing was started, because this pull request may have changed since you looked. "
        f"Its head is now {ctx.pull.head_sha[:12]}; if that is safe to run, comment again."
    )
