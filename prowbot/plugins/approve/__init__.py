"""Sets `approved` once every changed file has the approval of one of its OWNERS, and explains what is missing."""

from dataclasses import replace

from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, PULL_REQUESTS, anyone
from prowbot.engine.context import Context
from prowbot.engine.past import Past
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects, Plugin
from prowbot.model.effects import Refuse, Reply, SetComment, SetLabel
from prowbot.model.events import (
    LabeledByHand,
    Merged,
    Opened,
    Origin,
    Pushed,
    Reopened,
    Retargeted,
    ReviewDismissed,
    Reviewed,
    Stamp,
)
from prowbot.model.items import ReviewState, TextKind, is_app
from prowbot.model.markdown import code_listing
from prowbot.model.stored import to_json
from prowbot.owners import suggest
from prowbot.plugins.approve.adoption import APPROVED, past_approvals, past_override
from prowbot.plugins.approve.judging import verdict_of
from prowbot.plugins.approve.notifier import HEADING, notifier
from prowbot.plugins.approve.verdict import KeptVerdict, Verdict
from prowbot.plugins.review.approvals import APPROVAL_NEEDS, approval, confirm, moved_on, owned_diff
from prowbot.plugins.review.ledger import Cause, Entry, Kind, grant, lapse, standing, withdrawal
from prowbot.plugins.review.options import APPROVE, OWNERS_SECTIONS, REVIEW
from prowbot.plugins.review.owners import OWNERS_NEEDS, holds_owners, layout_of

plugin = Plugin("approve", __doc__, options=[APPROVE, REVIEW, *OWNERS_SECTIONS])
plugin.watch(holds_owners)


@plugin.command("/approve [no-issue]", on=OPEN_PULL_REQUESTS, allow=anyone, needs=APPROVAL_NEEDS)
async def approve(ctx: Context, no_issue: bool) -> Effects:
    """Approve the changed files that you own. `no-issue` also waives `issue_required`."""
    if _too_late(ctx):
        yield Refuse(moved_on(ctx, "approval", "comment `/approve` again"))
        return
    entry = await approval(ctx, Cause.COMMAND, no_issue)
    yield Save(entry)
    verdict = await verdict_of(ctx, entry)
    if ctx.actor not in verdict.counted and any(each.login == ctx.actor for each in verdict.approvals):
        yield Reply(f"your approval covers none of the changed files. {_who_can(ctx, verdict)}")


@plugin.command("/approve cancel", aliases=("/remove-approve",), on=OPEN_PULL_REQUESTS, allow=anyone)
async def cancel(ctx: Context) -> Effects:
    """Withdraw your own approval."""
    yield Save(withdrawal(ctx, Kind.APPROVAL, Cause.COMMAND, ctx.actor))
    if ctx.actor in await standing(ctx, Kind.OVERRIDE):
        yield Save(withdrawal(ctx, Kind.OVERRIDE, Cause.COMMAND, ctx.actor))


def _review_counts(ctx: Context, event: object) -> bool:
    return not ctx.options(APPROVE).ignore_review_state and not is_app(ctx.actor)


@plugin.listen(Reviewed, on=OPEN_PULL_REQUESTS, when=_review_counts, needs=APPROVAL_NEEDS)
async def on_review(ctx: Context, review: Reviewed) -> Effects:
    if review.state is ReviewState.CHANGES_REQUESTED:
        yield Save(withdrawal(ctx, Kind.APPROVAL, Cause.REVIEW, ctx.actor))
    elif review.state is ReviewState.APPROVED and _too_late(ctx):
        yield Refuse(moved_on(ctx, "approval", "comment `/approve`"))
    elif review.state is ReviewState.APPROVED:
        yield Save(await approval(ctx, Cause.REVIEW))


@plugin.listen(ReviewDismissed, on=PULL_REQUESTS)
async def on_dismissal(ctx: Context, event: ReviewDismissed) -> Effects:
    review = {"text_kind": TextKind.REVIEW, "text_id": event.review_id}
    yield Save(withdrawal(ctx, Kind.APPROVAL, Cause.DISMISSAL, event.reviewer, None, **review))


@plugin.listen(Opened, on=OPEN_PULL_REQUESTS, needs=OWNERS_NEEDS)
async def on_open(ctx: Context, event: Opened) -> Effects:
    entry = _authorship(ctx)
    yield Save(entry)
    await _confirm_author(ctx, entry)


@plugin.listen(Pushed, Retargeted, Reopened, on=OPEN_PULL_REQUESTS, needs=OWNERS_NEEDS)
async def on_move(ctx: Context, event: Pushed | Retargeted | Reopened) -> Effects:
    cause = Cause.NEW_BASE if isinstance(event, Retargeted) else Cause.PUSH
    for entry in (await standing(ctx, Kind.OVERRIDE)).values():
        if entry.revision != ctx.revision:
            yield Save(lapse(ctx, entry, cause))

    if ctx.options(REVIEW).withdraw_approval_on_change:
        for login, entry in (await standing(ctx, Kind.APPROVAL)).items():
            if entry.cause is Cause.AUTHORSHIP or entry.revision == ctx.revision:
                continue
            if not entry.fingerprint or entry.fingerprint != await owned_diff(ctx, login):
                yield Save(lapse(ctx, entry, cause))
    await _confirm_author(ctx)


async def actor_can_write(ctx: Context) -> bool:
    return not is_app(ctx.actor) and await facts.can_write(ctx, ctx.actor)


@plugin.listen(
    LabeledByHand,
    on=OPEN_PULL_REQUESTS,
    when=lambda _, event: event.is_addition_of(APPROVED),
    needs=(facts.fresh_pull, actor_can_write),
)
async def on_label(ctx: Context, event: LabeledByHand) -> Effects:
    if is_app(ctx.actor):
        return
    if not await actor_can_write(ctx):
        yield Refuse("setting `approved` by hand counts only for people with write access. Approvers use `/approve`.")
    elif ctx.moved_since:
        yield Refuse(moved_on(ctx, "override", "set `approved` again"))
    else:
        yield Save(grant(ctx, Kind.OVERRIDE, Cause.LABEL))


@plugin.listen(LabeledByHand, on=OPEN_PULL_REQUESTS, when=lambda _, event: event.is_removal_of(APPROVED))
async def on_unlabel(ctx: Context, event: LabeledByHand) -> Effects:
    yield Save(withdrawal(ctx, Kind.OVERRIDE, Cause.LABEL, subject=None))


@plugin.listen(Merged)
async def on_merge(ctx: Context, event: Merged) -> Effects:
    for kept in await ctx.records(KeptVerdict):
        yield Save(replace(kept, merged_at=ctx.origin.stamp.at))


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    verdict = await verdict_of(ctx)
    if [verdict] != [kept.verdict for kept in await ctx.records(KeptVerdict)]:
        yield Save(KeptVerdict(approved=verdict.approved, judged_at=ctx.now, data=to_json(verdict, Verdict)))

    yield SetLabel(APPROVED, verdict.approved, because=f"the verdict on {verdict.head_sha[:12]}")
    owners_name = layout_of(ctx.config, ctx.repo).owners_name
    writers_approve = ctx.options(REVIEW).writers_approve_without_owners
    body = notifier(verdict, ctx.item, ctx.options(APPROVE), owners_name, writers_approve)
    yield SetComment("approval", body, takes_over=HEADING)


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: Past) -> Effects:
    yield Save(replace(_authorship(ctx), adopted=True, head_sha=None))
    for entry in past_approvals(ctx, past):
        yield Save(replace(entry, revision=past.revision))
    if override := await past_override(ctx, past):
        yield Save(override)


def _authorship(ctx: Context) -> Entry:
    opening = Origin(actor=ctx.item.author, stamp=Stamp(ctx.item.created_at), url=ctx.item.url)
    return grant(ctx, Kind.APPROVAL, Cause.AUTHORSHIP, opening)


async def _confirm_author(ctx: Context, *also: Entry) -> None:
    """Authors approve without a word, so their rights are checked whenever there is something new to approve."""
    if ctx.item.author in (await verdict_of(ctx, *also)).counted:
        await confirm(ctx, ctx.item.author)


def _too_late(ctx: Context) -> bool:
    return ctx.options(REVIEW).withdraw_approval_on_change and ctx.moved_since


def _who_can(ctx: Context, verdict: Verdict) -> str:
    people = suggest(verdict.coverage, author=ctx.item.author, assignees=ctx.item.assignees, seed=ctx.item.ref.number)
    if people.everyone:
        return f"Ask {code_listing(people.everyone)}, who can approve them."
    if verdict.coverage.approved and verdict.counted:
        return f"They are approved already, by {code_listing(sorted(verdict.counted))}."
    return "The approval comment on this pull request says what they need."
