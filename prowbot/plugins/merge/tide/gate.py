"""The last look before a merge, taken in the pull request's own lane so that no command can pass it unseen."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from prowbot.api import (
    PULL_REQUESTS,
    Audit,
    Context,
    Effect,
    Effects,
    Emit,
    Handlers,
    Save,
    SetComment,
    SetTimer,
    StartTask,
    State,
    facts,
)
from prowbot.engine.events.missed_webhooks import CATCH_UP_NEEDS, find_missed_webhooks
from prowbot.engine.events.pending import has_forwards
from prowbot.engine.events.plan import StartIfCaughtUp
from prowbot.engine.outbox.outbox import load_unsent_statuses
from prowbot.formats.templates import TemplateError
from prowbot.model.markdown import code
from prowbot.plugins.bugs.titles import bug_in
from prowbot.plugins.merge.blockers.decision import Decision, decide, survey_afresh
from prowbot.plugins.merge.blockers.halts import blocker_issues
from prowbot.plugins.merge.blockers.reviews import (
    asks_for_reviews,
    reviews_approve,
    standing_requests,
    with_past_reviews,
)
from prowbot.plugins.merge.candidates import AdvancePool, Candidate, Stage, Turn, candidate_of
from prowbot.plugins.merge.config.options import CONTEXT, MERGE, TIDE, commit_message, method_of
from prowbot.plugins.merge.tide.bugs import RereadBug, must_reread_bug, shows_bug_as_read
from prowbot.plugins.merge.tide.events import MergeEnded, MergePermitted
from prowbot.plugins.merge.tide.membership import TOPIC, park, park_briefly, park_for_bugzilla
from prowbot.plugins.merge.tide.merger import MergePull
from prowbot.plugins.merge.tide.status import page_url
from prowbot.plugins.review.owners import skips_collaborators
from prowbot.plugins.terraform.records import is_looking_for_projects

MAX_TRIES = 10
PAUSE = timedelta(seconds=1)
handlers = Handlers()


async def _read_rights_afresh(ctx: Context) -> None:
    """Read the collaborators, so that the rules drop the lgtm or approval of someone who has left unannounced."""
    if (ctx.is_enabled("lgtm") or ctx.is_enabled("approve")) and not skips_collaborators(ctx):
        await facts.fresh_collaborators(ctx)


@handlers.listen(MergePermitted, on=PULL_REQUESTS, when=must_reread_bug)
async def on_ticket_with_bug(ctx: Context, ticket: MergePermitted) -> Effects:
    ticket = replace(ticket, bug=bug_in(ctx.item.title), bug_standing=None, bug_failed=False)
    yield StartTask(RereadBug(ref=ctx.item.ref, ticket=ticket))


@handlers.listen(
    MergePermitted,
    on=PULL_REQUESTS,
    when=lambda ctx, ticket: not must_reread_bug(ctx, ticket),
    needs=(*CATCH_UP_NEEDS, facts.fresh_base_tip, survey_afresh, _read_rights_afresh),
)
async def on_ticket(ctx: Context, ticket: MergePermitted) -> Effects:
    for turn in await ctx.records(Turn):
        if turn.ticket == ticket.ticket or (turn.stage is Stage.MERGING and ctx.now >= ticket.expires_at):
            return  # it is answered, or its answer would hide a later one
    for effect in await _answer(ctx, ticket):
        yield effect


async def _answer(ctx: Context, ticket: MergePermitted) -> list[Effect]:
    declined = _declined(ctx, ticket)
    if ctx.now >= ticket.expires_at:  # the pool passes over one that did not answer, until its row changes
        candidate = await candidate_of(ctx)
        return [*declined, Save(replace(candidate, serial=candidate.serial + 1))]
    if not await _still_fits(ctx, ticket):
        return declined
    if ticket.bug_failed:
        return [*declined, await park_for_bugzilla(ctx)]
    if ticket.tries >= MAX_TRIES:
        return [*declined, await park_briefly(ctx)]
    return await _last_look(ctx, ticket)


async def _still_fits(ctx: Context, ticket: MergePermitted) -> bool:
    if ctx.item.state is not State.OPEN or ctx.options(MERGE).status_only:
        return False
    is_same = (ctx.pull.head_sha, ctx.pull.base_ref) == (ticket.head_sha, ticket.base_ref)
    return is_same and ticket.base_sha in (None, await facts.fresh_base_tip(ctx))


async def _last_look(ctx: Context, ticket: MergePermitted) -> list[Effect]:
    declined = _declined(ctx, ticket)
    again = Emit(ctx.item.ref, replace(ticket, tries=ticket.tries + 1))
    soon = SetTimer(f"merge {ctx.item.ref}", ctx.now + PAUSE, again)
    gap = await find_missed_webhooks(ctx)
    if gap.replays:
        return [*gap.replays, again]
    if gap.is_uncertain or await ctx.query(partial(has_forwards, ref=ctx.item.ref)):
        return [soon]
    if await is_looking_for_projects(ctx):  # Terraform's statuses may be about to change
        return [soon]

    candidate = await with_past_reviews(ctx, await candidate_of(ctx))
    if await _reviews_stand_in_the_way(ctx, candidate):
        return [*declined, Save(candidate)]
    decision = await _decide_afresh(ctx)
    if decision.blockers or not decision.situation.queries or not await shows_bug_as_read(ctx, ticket):
        return declined
    if await _github_lacks_a_status(ctx, decision):
        return [soon]
    try:
        return [_merge_if_caught_up(ctx, ticket, decision, again)]
    except TemplateError as error:
        why = f"Its commit message cannot be made: {code(str(error))}."
        return [*declined, *await park(ctx, why, "An admin must correct `tide.merge_commit_template`.")]


def _declined(ctx: Context, ticket: MergePermitted) -> list[Effect]:
    return [Save(Turn(ticket=ticket.ticket, stage=Stage.DECLINED)), StartTask(AdvancePool(ctx.repo, ticket.base_ref))]


async def _reviews_stand_in_the_way(ctx: Context, candidate: Candidate) -> bool:
    """Say whether the reviews that GitHub lists now request changes, or lack an approval that is on record."""
    if await standing_requests(ctx, candidate, afresh=True):
        return True
    if not asks_for_reviews(ctx) or await reviews_approve(ctx, candidate, afresh=True):
        return False

    # Where our record lacks the approval too, the decision is left to the queries, as one of them may ask for none.
    return await reviews_approve(ctx, await candidate_of(ctx))


async def _decide_afresh(ctx: Context) -> Decision:
    if label := ctx.options(TIDE).blocker_label:
        await blocker_issues(ctx, label, afresh=True)
    return await decide(ctx)


async def _github_lacks_a_status(ctx: Context, decision: Decision) -> bool:
    """One that it requires and that we have yet to send, so that it would refuse the merge."""
    required = decision.situation.survey.required - {CONTEXT} if decision.situation.survey else frozenset()
    unsent = await ctx.query(partial(load_unsent_statuses, ref=ctx.item.ref))
    return any(status.context in required and status.sha == ctx.pull.head_sha for status in unsent)


def _merge_if_caught_up(ctx: Context, ticket: MergePermitted, decision: Decision, again: Emit) -> StartIfCaughtUp:
    tide, survey = ctx.options(TIDE), decision.situation.survey
    title, message = commit_message(tide, ctx.item)
    task = MergePull(
        ref=ctx.item.ref,
        ticket=ticket.ticket,
        head_sha=ticket.head_sha,
        base_ref=ticket.base_ref,
        method=method_of(tide, ctx.item),
        title=title,
        message=message,
        decided_at=ctx.now,
        status_url=page_url(ctx) if survey and CONTEXT in survey.required else None,
    )
    return StartIfCaughtUp(
        before=ticket.expires_at,
        record=Turn(ticket=ticket.ticket, stage=Stage.MERGING),
        start=StartTask(task),
        because=Audit("merging", f"by {task.method}; nothing blocks it, and {ticket.proof}"),
        otherwise=again,
    )


@handlers.listen(MergeEnded, on=PULL_REQUESTS, needs=[facts.fresh_pull])
async def on_end(ctx: Context, ending: MergeEnded) -> Effects:
    """The fresh read starts what follows a merge, even if its webhook never comes."""
    if not any(turn.ticket == ending.ticket and turn.stage is Stage.MERGING for turn in await ctx.records(Turn)):
        return
    stage = Stage.MERGED if ending.merge_sha else Stage.DECLINED
    yield Save(Turn(ticket=ending.ticket, stage=stage, merge_sha=ending.merge_sha, refusal=ending.refusal))
    yield StartTask(AdvancePool(ctx.repo, ending.base_ref))
    if ending.merge_sha:
        yield Audit("merged", f"as {ending.merge_sha[:12]}")
        yield SetComment(TOPIC, None)
    elif ctx.item.state is State.OPEN and ending.head_sha == ctx.pull.head_sha and ending.refusal:
        yield Audit("the merge was refused", code(ending.refusal))
        remedy = "If the cause is not in this pull request, ask an admin to look at the branch's rules on GitHub."
        for effect in await park(ctx, f"GitHub refused the merge: {code(ending.refusal, 500)}.", remedy):
            yield effect
    elif ctx.item.state is State.OPEN:  # the merger may have passed `tide` itself, so the status is set again
        yield Save(replace(await candidate_of(ctx), shown=""))
