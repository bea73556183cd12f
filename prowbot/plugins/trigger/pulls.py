"""What a pull request's own events start and stop."""

from dataclasses import replace

from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, PULL_REQUESTS
from prowbot.engine.context import Context
from prowbot.engine.errands import ErrandTrouble, Start
from prowbot.engine.past import Past
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects
from prowbot.model.effects import Refuse, Reply, SetComment, SetLabel
from prowbot.model.events import (
    Drafted,
    Event,
    LabelAdded,
    LabeledByHand,
    Opened,
    Pushed,
    ReadyForReview,
    Reopened,
    Retargeted,
)
from prowbot.model.items import State
from prowbot.model.markdown import code
from prowbot.model.runs import RunState
from prowbot.plugins.ci.results import aborted, progressed
from prowbot.plugins.ci.running import DoRun, RunProgressed
from prowbot.plugins.ci.runs import Run, newest
from prowbot.plugins.trigger.declaration import plugin
from prowbot.plugins.trigger.options import OPTIONS, TRUST
from prowbot.plugins.trigger.preparing import PrepareRuns, RunsPrepared, Workflows
from prowbot.plugins.trigger.selection import Wish
from prowbot.plugins.trigger.starting import request, start
from prowbot.plugins.trigger.trust import (
    NEEDS_OK_TO_TEST,
    OK_TO_TEST,
    Testing,
    author_is_trusted,
    has_jobs,
    is_ok_to_test,
    is_trusted,
    pull_is_trusted,
    testing_of,
)


@plugin.listen(
    Opened,
    Reopened,
    ReadyForReview,
    Pushed,
    Retargeted,
    on=OPEN_PULL_REQUESTS,
    when=lambda ctx, _: has_jobs(ctx),
    needs=[author_is_trusted],
)
async def on_new_code(ctx: Context, event: Event) -> Effects:
    testing = replace(await testing_of(ctx), author_trusted=await author_is_trusted(ctx))
    was_ok = isinstance(event, Pushed | Retargeted) and testing.ok_revision == ctx.revision - 1
    if was_ok and ctx.options(TRUST).trust_ends_at_push and await is_trusted(ctx, ctx.actor):
        testing = replace(testing, ok_revision=ctx.revision)
    yield Save(testing)
    if not ctx.pull.draft and (testing.author_trusted or is_ok_to_test(ctx, testing)):
        yield Start(replace(request(ctx, Wish.AUTOMATIC), url=None))


@plugin.listen(
    LabeledByHand, on=OPEN_PULL_REQUESTS, when=lambda _, e: e.is_addition_of(OK_TO_TEST), needs=[facts.fresh_pull]
)
async def on_ok_by_hand(ctx: Context, event: LabeledByHand) -> Effects:
    if ctx.options(OPTIONS).ignore_ok_to_test or not ctx.item.has_label(OK_TO_TEST):
        return
    if ctx.moved_since and ctx.options(TRUST).trust_ends_at_push:
        yield Refuse(f"`{OK_TO_TEST}` was removed again, because there are new commits. Look at those first.")
        return
    yield Save(replace(await testing_of(ctx), ok_revision=ctx.revision))
    if not ctx.pull.draft:
        yield Start(replace(request(ctx, Wish.AUTOMATIC, workflows=Workflows.APPROVE), url=None))


@plugin.listen(
    LabelAdded, on=OPEN_PULL_REQUESTS, when=lambda ctx, event: event.label.lower() == "lgtm" and has_jobs(ctx)
)
async def on_lgtm(ctx: Context, event: LabelAdded) -> Effects:
    """A review vouches for the commit that it was of, so that commit is tested once."""
    vouched = ctx.item.has_label("lgtm") and not ctx.moved_since
    if not vouched or ctx.pull.draft or newest(await ctx.records(Run), ctx.pull.head_sha):
        return
    if not await pull_is_trusted(ctx) and await is_trusted(ctx, ctx.actor):
        yield Start(replace(request(ctx, Wish.AUTOMATIC), url=None))


@plugin.listen(RunsPrepared)
async def on_prepared(ctx: Context, prepared: RunsPrepared) -> Effects:
    for effect in await start(ctx, prepared):
        yield effect


@plugin.listen(RunProgressed)
async def on_progress(ctx: Context, progress: RunProgressed) -> Effects:
    for effect in await progressed(ctx, progress):
        yield effect


@plugin.listen(ErrandTrouble, when=lambda _, event: event.given_up and isinstance(event.errand, PrepareRuns | DoRun))
async def on_failure(ctx: Context, trouble: ErrandTrouble) -> Effects:
    if isinstance(trouble.errand, DoRun):
        ending = RunProgressed(run=trouble.errand.spec.id, state=RunState.ERROR, at=ctx.now, reason=trouble.cause)
        for effect in await progressed(ctx, ending):
            yield effect
    elif isinstance(trouble.errand, PrepareRuns):
        yield Reply(
            f"no job could be started: {code(trouble.cause)}. `/retest` tries again.", to=trouble.errand.asked_by
        )


@plugin.listen(Retargeted, Drafted, on=PULL_REQUESTS)
async def on_withdrawal(ctx: Context, event: Retargeted | Drafted) -> Effects:
    if isinstance(event, Drafted):
        effects = await aborted(ctx, "The pull request became a draft.", lambda run: True)
    else:
        effects = await aborted(ctx, "The base branch changed.", lambda run: run.base_ref != ctx.pull.base_ref)
    for effect in effects:
        yield effect


@plugin.rule(on=PULL_REQUESTS)
async def stop_superseded(ctx: Context) -> Effects:
    if ctx.item.state is State.OPEN:
        effects = await aborted(ctx, "A newer commit was pushed.", lambda run: run.head_sha != ctx.pull.head_sha)
    else:
        effects = await aborted(ctx, f"The pull request was {ctx.item.state}.", lambda run: True)
    for effect in effects:
        yield effect


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def say_what_jobs_wait_for(ctx: Context) -> Effects:
    testing, options = await testing_of(ctx), ctx.options(OPTIONS)
    is_ok = is_ok_to_test(ctx, testing)
    if is_ok or testing.author_trusted:
        yield SetLabel(NEEDS_OK_TO_TEST, False)
    if testing.author_trusted is None or not has_jobs(ctx):
        return

    notice = None
    if not (testing.author_trusted or is_ok):
        command = "/test all" if options.ignore_ok_to_test else "/ok-to-test"
        joining = f" [Members]({options.join_org_url}) do not have to wait." if options.join_org_url else ""
        notice = (
            f"Jobs wait until a member has checked that this code is safe to run, and comments `{command}`.{joining}"
        )
        if not options.ignore_ok_to_test:
            yield SetLabel(OK_TO_TEST, False, because="it was given for an earlier commit")
            yield SetLabel(NEEDS_OK_TO_TEST)
    elif ctx.pull.draft:
        notice = "Jobs do not start by themselves on a draft. Mark it as ready, or comment `/test all`."
    yield SetComment("trust", notice)


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: Past) -> Effects:
    added = past.added(OK_TO_TEST)
    if past.item.has_label(OK_TO_TEST) and added and not past.moved_after(added):
        yield Save(Testing(ok_revision=past.revision))
