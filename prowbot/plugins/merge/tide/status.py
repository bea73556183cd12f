"""Shows a decision as the `tide` status, in the words that Prow's tools read."""

from collections.abc import Sequence
from dataclasses import replace

from prowbot.api import PULL_REQUESTS, Context, Effects, Emit, Handlers, Save, SetStatus, SetTimer, StartTask, State
from prowbot.plugins.merge.blockers.blocker import Blocker, Kind
from prowbot.plugins.merge.blockers.decision import Decision, decide
from prowbot.plugins.merge.blockers.queries import NEEDS_REVIEW
from prowbot.plugins.merge.candidates import AdvancePool, Candidate, Place, candidate_of, stored_candidate
from prowbot.plugins.merge.config.options import CONTEXT, MERGE, TIDE
from prowbot.plugins.merge.tide.bugs import RereadBug, rests_on_bug
from prowbot.plugins.merge.tide.events import RecheckBlockers

IN_POOL = "In merge pool."
_ERRORS = (Kind.STUCK, Kind.PARKED, Kind.CONFLICT, Kind.HALTED, Kind.GITHUB)
handlers = Handlers()


@handlers.rule(on=PULL_REQUESTS)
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


def status_for(ctx: Context, blockers: Sequence[Blocker]) -> SetStatus:
    """Return the pull request's own result, whatever other pull requests have its head."""
    # Two ready pull requests on one commit would wait for each other for ever if this blocker counted.
    blockers = [blocker for blocker in blockers if blocker.kind is not Kind.SHARED]
    if blockers:
        state, text = "error" if blockers[0].kind in _ERRORS else "pending", f"Not mergeable. {_reason(blockers)}"
    else:
        state, text = "success", "Ready to merge." if ctx.options(MERGE).status_only else IN_POOL
    return SetStatus(ctx.pull.head_sha, CONTEXT, state, text, page_url(ctx))


def _reason(blockers: Sequence[Blocker]) -> str:
    """Only the first, and no names of running checks, so that the status seldom has to be written again."""
    first = blockers[0]
    if first.needs:
        labels = sorted({blocker.needs for blocker in blockers if blocker.needs})
        return f"Needs {', '.join(labels)} label{'s' if len(labels) > 1 else ''}."
    if first.why == NEEDS_REVIEW:
        return "PullRequest is missing sufficient approving GitHub review(s)"
    if first.kind in (Kind.RUNNING, Kind.OWED):
        return "Waiting for jobs."
    if first.kind is Kind.CHECKING and sum(blocker.kind is Kind.CHECKING for blocker in blockers) > 1:
        return "Waiting for checks."
    return "It is on hold." if first.kind is Kind.HOLD else first.why.replace("`", "")


def page_url(ctx: Context) -> str:
    return f"{ctx.public_url}/pulls/{ctx.repo}/{ctx.item.ref.number}"
