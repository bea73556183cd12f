"""A pull request's side of the queue: its status, its place, and what its pool asks of it."""

from dataclasses import replace
from functools import partial

from prowbot.engine.events.pending import has_forwards
from prowbot.engine.plugin import facts
from prowbot.engine.plugin.access import OPEN_PULL_REQUESTS, PULL_REQUESTS, author, collaborators
from prowbot.engine.plugin.context import Context
from prowbot.engine.plugin.effects import Audit, Effects, Emit, Save, SetTimer, StartTask
from prowbot.model.effects import Refuse, Reply, SetComment
from prowbot.model.events import (
    LabelAdded,
    Opened,
    Pushed,
    ReadyForReview,
    Reopened,
    Retargeted,
    ReviewDismissed,
    Reviewed,
)
from prowbot.model.items import State
from prowbot.model.markdown import code, code_listing
from prowbot.model.runs import RunState
from prowbot.plugins.jobs.ci.running import RunProgressed
from prowbot.plugins.jobs.trigger.starting import run_on_base
from prowbot.plugins.jobs.trigger.trust import OK_TO_TEST
from prowbot.plugins.merge.blockers.blocker import Kind
from prowbot.plugins.merge.blockers.deciding import Decision, asks_for_reviews, decide, may_run
from prowbot.plugins.merge.blockers.survey import reviews_approve, survey_afresh
from prowbot.plugins.merge.merging.candidates import Candidate, Place, candidate_of, stored_candidate
from prowbot.plugins.merge.merging.change_requests import after_review, with_reviews
from prowbot.plugins.merge.merging.options import TIDE
from prowbot.plugins.merge.merging.settings import MERGE
from prowbot.plugins.merge.merging.tasks import AdvancePool
from prowbot.plugins.merge.tide.bugs import rests_on_bug
from prowbot.plugins.merge.tide.declaration import plugin
from prowbot.plugins.merge.tide.parking import TOPIC, UNSETTLED, park, park_briefly, unpark, unparked
from prowbot.plugins.merge.tide.status import status_for
from prowbot.plugins.merge.tide.tasks import FailedInBatch, RecheckBlockers, RereadBug, RetestOnBase, SetAside


def _is_current(ctx: Context, news: RetestOnBase | SetAside | FailedInBatch) -> bool:
    return news.head_sha == ctx.pull.head_sha


def _is_stacked(ctx: Context, news: RecheckBlockers) -> bool:
    return bool(ctx.item.pull and ctx.item.pull.stack_base)


@plugin.command("/requeue", on=OPEN_PULL_REQUESTS, allow=author | collaborators)
async def requeue(ctx: Context) -> Effects:
    """Try again to merge a pull request that the merge queue has set aside."""
    if (await candidate_of(ctx)).parked_why:
        yield await unpark(ctx)
        yield SetComment(TOPIC, None)
    else:
        yield Refuse("the merge queue has not set this aside. `/why` says what it is waiting for.")


@plugin.listen(Pushed, Retargeted, on=OPEN_PULL_REQUESTS)
async def on_move(ctx: Context, event: Pushed | Retargeted) -> Effects:
    """The settle time starts again even if the head has been away and come back, since that starts checks too."""
    yield SetComment(TOPIC, None)
    yield Save(replace(await candidate_of(ctx), head_seen_at=ctx.now))


@plugin.listen(ReadyForReview, Reopened, on=OPEN_PULL_REQUESTS)
async def on_debut(ctx: Context, event: ReadyForReview | Reopened) -> Effects:
    """These start workflows as a push does, so the settle time starts again."""
    candidate = await candidate_of(ctx)
    shown = "" if isinstance(event, Reopened) else candidate.shown  # another pull request may have had the commit
    yield Save(replace(candidate, head_seen_at=ctx.now, shown=shown))


@plugin.listen(Opened, on=PULL_REQUESTS)
async def on_opening(ctx: Context, event: Opened) -> Effects:
    """Webhooks will tell of all its reviews, so they need not be read."""
    yield Save(with_reviews(ctx, await candidate_of(ctx), []))


@plugin.listen(Reviewed, ReviewDismissed, on=PULL_REQUESTS)
async def on_review(ctx: Context, event: Reviewed | ReviewDismissed) -> Effects:
    candidate = await after_review(ctx, await candidate_of(ctx), event)
    if asks_for_reviews(ctx) and ctx.item.state is State.OPEN:
        await reviews_approve(ctx, candidate, afresh=True)
    yield Save(unparked(candidate))


@plugin.listen(RunProgressed, on=OPEN_PULL_REQUESTS, when=lambda _, progress: progress.state is RunState.SUCCESS)
async def on_pass(ctx: Context, progress: RunProgressed) -> Effects:
    yield await unpark(ctx)


@plugin.listen(LabelAdded, on=OPEN_PULL_REQUESTS, when=lambda _, added: added.label.lower() == OK_TO_TEST)
async def on_trust(ctx: Context, added: LabelAdded) -> Effects:
    """Other systems may start their checks only now, so the settle time starts again."""
    yield Save(replace(unparked(await candidate_of(ctx)), head_seen_at=ctx.now))


@plugin.listen(RecheckBlockers, on=PULL_REQUESTS)
async def reconsider(ctx: Context, news: RecheckBlockers) -> Effects:
    if news.afresh and ctx.item.state is State.OPEN:
        await survey_afresh(ctx)
    was_unsettled = (await candidate_of(ctx)).parked_why == UNSETTLED
    if was_unsettled and await ctx.query(partial(has_forwards, ref=ctx.item.ref)):
        yield await park_briefly(ctx)  # which, unlike another ticket, costs no request and holds up nobody


@plugin.listen(RecheckBlockers, on=OPEN_PULL_REQUESTS, when=_is_stacked, needs=[facts.fresh_pull])
async def reread_stack(ctx: Context, news: RecheckBlockers) -> Effects:
    """GitHub describes no webhook for leaving a stack, so only a fresh read shows it."""
    if not ctx.pull.stack_base:
        yield Audit("unstacked", "GitHub no longer has it in a stack")


@plugin.listen(RetestOnBase, on=OPEN_PULL_REQUESTS, when=_is_current)
async def retest(ctx: Context, request: RetestOnBase) -> Effects:
    """Even if it is held just now: should that end before the pool has looked, the pool would wait in vain."""
    if request.base_ref != ctx.pull.base_ref:
        return
    if await may_run(ctx):
        effects = await run_on_base(ctx, request.jobs, request.base_sha)
    else:
        why = "It needs jobs, and its author is not trusted to run them."
        effects = await park(ctx, why, "Ask a member for `/ok-to-test`.")
    for effect in effects:
        yield effect


@plugin.listen(SetAside, on=OPEN_PULL_REQUESTS, when=_is_current)
async def on_park(ctx: Context, news: SetAside) -> Effects:
    for effect in await park(ctx, news.why, news.remedy):
        yield effect


@plugin.listen(FailedInBatch, on=OPEN_PULL_REQUESTS, when=_is_current)
async def on_blame(ctx: Context, news: FailedInBatch) -> Effects:
    yield Reply(
        f"this has left the merge queue: a batch failed with it, and {code_listing(news.failed)} then failed with it "
        f"alone on the newest {code(ctx.pull.base_ref)}. Push a fix or, if the test is flaky, comment `/retest`.",
        to=ctx.item.author,
    )


@plugin.rule(on=PULL_REQUESTS)
async def take_place(ctx: Context) -> Effects:
    stored = await stored_candidate(ctx)
    new = replace(await candidate_of(ctx), config_version=ctx.config.version)
    if ctx.item.state is State.OPEN and ctx.options(TIDE).queries_for(ctx.repo):
        decision = await decide(ctx)
        status = status_for(ctx, decision.blockers)
        shown = f"{status.state} {status.description} {ctx.is_shadowed}"
        if shown != new.shown or decision.situation.is_status_lost:
            yield status
        if due := min((blocker.until for blocker in decision.blockers if blocker.until), default=None):
            yield SetTimer(f"reconsider {ctx.item.ref}", due, Emit(ctx.item.ref, RecheckBlockers()))
        if ctx.options(MERGE).status_only and not (decision.blockers or new.is_clear) and rests_on_bug(ctx):
            yield StartTask(RereadBug(ref=ctx.item.ref))  # there will be no last look
        new = replace(_placed(ctx, new, decision), shown=shown)
    elif stored:
        new = replace(new, place=Place.GONE, queued_at=None)
    else:
        return

    if not stored or _for_the_pool(stored) != _for_the_pool(new):
        new = replace(new, serial=new.serial + 1)
        queued_in = {each.base_ref for each in (stored, new) if each and each.place is Place.QUEUED}
        for branch in sorted(queued_in) if not ctx.options(MERGE).status_only else ():
            yield StartTask(AdvancePool(ctx.repo, branch))
    if new != stored:
        yield Save(new)


def _placed(ctx: Context, candidate: Candidate, decision: Decision) -> Candidate:
    situation, kinds = decision.situation, {blocker.kind for blocker in decision.blockers}
    hard = kinds - {Kind.RUNNING, Kind.OWED}  # the queue sees to those itself
    if not hard:
        place = Place.QUEUED
    elif hard == {Kind.HALTED}:
        place = Place.HALTED
    else:
        place = Place.CHECKING if situation.survey else Place.BLOCKED
    ranks = [all(map(ctx.item.has_label, rank.labels)) for rank in ctx.options(TIDE).priority]
    awaits_us = place is Place.QUEUED and not (situation.options.status_only or ctx.is_shadowed)
    return replace(
        candidate,
        place=place,
        queued_at=candidate.queued_at or ctx.now if awaits_us else None,
        reviews=situation.candidate.reviews,
        priority=[*ranks, True].index(True),
        is_clear=not kinds,
        is_testing=Kind.RUNNING in kinds,
        is_trusted=bool(situation.survey and situation.survey.is_trusted),
        ended_runs=sum(run.state.is_final for run in situation.runs),
    )


def _for_the_pool(candidate: Candidate) -> tuple[object, ...]:
    where = (candidate.place, candidate.base_ref, candidate.head_sha, candidate.priority, candidate.config_version)
    return (*where, candidate.is_clear, candidate.is_testing, candidate.is_trusted, candidate.ended_runs)
