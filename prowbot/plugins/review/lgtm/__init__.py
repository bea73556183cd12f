"""Records that a reviewer is content with the code. An lgtm is for one head and one base, and a push ends it."""

import re
from dataclasses import replace

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    AdoptionHistory,
    Context,
    Effects,
    LabeledByHand,
    Plugin,
    Pushed,
    Refuse,
    Retargeted,
    Reviewed,
    ReviewState,
    Save,
    SetAssignee,
    SetComment,
    SetLabel,
    SetReviewer,
    State,
    author,
    facts,
    is_app,
)
from prowbot.engine.commands.parser import command_lines
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.review.approvals import approval, moved_on
from prowbot.plugins.review.entries import Cause, Entry, Kind
from prowbot.plugins.review.fingerprint import head_of_diff
from prowbot.plugins.review.history import unheard_removals
from prowbot.plugins.review.ledger import grant, lapse, standing, withdrawal
from prowbot.plugins.review.lgtm.adoption import LGTM, past_lgtms
from prowbot.plugins.review.lgtm.keeping import diff_if_kept, reason_to_keep, tree_comment, tree_if_stored
from prowbot.plugins.review.lgtm.options import OPTIONS
from prowbot.plugins.review.lgtm.rights import has_lost_access, reviewers
from prowbot.plugins.review.options import APPROVE, OWNERS_SECTIONS, REVIEW
from prowbot.plugins.review.owners import skips_collaborators

_COMMAND = re.compile(r"/(remove-)?lgtm\b", re.IGNORECASE)
GIVING_NEEDS = (facts.fresh_pull, reviewers.check, tree_if_stored)

plugin = Plugin("lgtm", __doc__, options=[OPTIONS, APPROVE, REVIEW, *OWNERS_SECTIONS])


@plugin.command("/lgtm [no-issue]", on=OPEN_PULL_REQUESTS, allow=reviewers, needs=GIVING_NEEDS)
async def lgtm(ctx: Context, no_issue: bool) -> Effects:
    """Add `lgtm` for the commit that you reviewed, and assign yourself. Authors cannot do it for their own."""
    async for effect in _give(ctx, Cause.COMMAND, no_issue):
        yield effect


@plugin.command(
    "/lgtm cancel", aliases=("/remove-lgtm",), on=OPEN_PULL_REQUESTS, allow=author | reviewers, restricts=True
)
async def cancel(ctx: Context) -> Effects:
    """Remove `lgtm`, whoever gave it."""
    async for effect in _take_back(ctx, Cause.COMMAND):
        yield effect


def _review_counts(ctx: Context, review: Reviewed) -> bool:
    if ctx.item.state is State.MERGED or (ctx.item.state is State.CLOSED and review.state is ReviewState.APPROVED):
        return False
    speaks_for_itself = any(_COMMAND.match(line) for line in command_lines(review.body))
    return ctx.options(OPTIONS).review_acts_as_lgtm and not is_app(ctx.actor) and not speaks_for_itself


@plugin.listen(Reviewed, on=PULL_REQUESTS, when=_review_counts, needs=GIVING_NEEDS)
async def on_review(ctx: Context, review: Reviewed) -> Effects:
    if await reviewers.check(ctx) and review.state is not ReviewState.DISMISSED:
        act = _give if review.state is ReviewState.APPROVED else _take_back
        async for effect in act(ctx, Cause.REVIEW):
            yield effect


@plugin.listen(LabeledByHand, on=OPEN_PULL_REQUESTS, when=lambda _, e: e.is_addition_of(LGTM), needs=GIVING_NEEDS)
async def on_label(ctx: Context, event: LabeledByHand) -> Effects:
    if await reviewers.check(ctx):
        async for effect in _give(ctx, Cause.LABEL):
            yield effect
    elif not is_app(ctx.actor):
        yield Refuse(f"setting `lgtm` counts as `/lgtm`, which is only for {reviewers.description}.")


@plugin.listen(LabeledByHand, on=PULL_REQUESTS, when=lambda _, event: event.is_removal_of(LGTM))
async def on_unlabel(ctx: Context, event: LabeledByHand) -> Effects:
    yield Save(withdrawal(ctx, Kind.LGTM, Cause.LABEL, subject=None))


@plugin.listen(Retargeted, Pushed, on=PULL_REQUESTS, needs=[head_of_diff])
async def on_move(ctx: Context, move: Retargeted | Pushed) -> Effects:
    outdated = [entry for entry in (await standing(ctx, Kind.LGTM)).values() if entry.revision != ctx.revision]
    lost = 0
    for entry in outdated:
        if isinstance(move, Pushed) and (cause := await reason_to_keep(ctx, entry)):
            kept = replace(entry, cause=cause, head_sha=ctx.pull.head_sha, revision=ctx.revision, recorded_at=ctx.now)
            yield Save(kept)
        else:
            lost += 1
            yield Save(lapse(ctx, entry, Cause.PUSH if isinstance(move, Pushed) else Cause.NEW_BASE))

    if outdated and lost == len(outdated) and ctx.item.state is State.OPEN:
        yield SetComment(LGTM, _why_removed(ctx, move))
        for request in _ask_again(ctx):
            yield request


def _why_removed(ctx: Context, move: Retargeted | Pushed) -> str:
    base, again = code(ctx.pull.base_ref), "Reviewers give it again with `/lgtm`."
    if isinstance(move, Pushed):
        return f"The push of {ctx.pull.head_sha[:12]} removed `lgtm`. {again}"
    if move.before != ctx.pull.base_ref:
        return f"The change of base to {base} removed `lgtm`. {again}"
    return (
        f"A force-push to {base} removed `lgtm`. Merging may bring back commits that it dropped, "
        f"which GitHub's diff does not show, so rebase this pull request first. {again}"
    )


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    removals = await unheard_removals(ctx, Kind.LGTM, LGTM)
    grants = await standing(ctx, Kind.LGTM, *removals)
    leavers = [login for login, entry in grants.items() if await has_lost_access(ctx, entry)]
    removals += [lapse(ctx, grants[login], Cause.LOST_ACCESS) for login in leavers]
    for removal in removals:
        yield Save(removal)

    givers = await _givers(ctx, *removals)
    if leavers and not givers:
        why = f"{code_listing(leavers)} can no longer review here"
        yield SetComment(LGTM, f"`lgtm` was removed, because {why}. Another reviewer can give it with `/lgtm`.")
    yield SetLabel(LGTM, bool(givers), because=", ".join(givers) or "nobody has given it for this commit")


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: AdoptionHistory) -> Effects:
    entries = await past_lgtms(ctx, past)
    for entry in entries:
        yield Save(entry)
    if past.item.has_label(LGTM) and not entries and ctx.item.state is State.OPEN:
        why = "nothing shows that a reviewer gave it to this commit"
        yield SetComment(LGTM, f"The earlier `lgtm` does not count, because {why}. Reviewers give it with `/lgtm`.")


async def _give(ctx: Context, cause: Cause, no_issue: bool = False) -> Effects:
    if ctx.actor == ctx.item.author:
        yield Refuse("you cannot give `lgtm` to your own pull request. Ask a reviewer with `/cc @LOGIN`.")
        return
    if ctx.moved_since:
        yield Refuse(moved_on(ctx, "lgtm", "comment `/lgtm` again"))
        return

    entry = grant(ctx, Kind.LGTM, cause, fingerprint=await diff_if_kept(ctx))
    stands = bool(await _givers(ctx, entry))  # a later cancel may have arrived first
    yield Save(entry)
    yield SetLabel(LGTM, stands)
    if not (skips_collaborators(ctx) or _is_assigned(ctx)):
        yield SetAssignee(ctx.actor)
    if stands and (tree := await tree_if_stored(ctx)):
        yield SetComment(LGTM, tree_comment(tree))
    if cause is not Cause.REVIEW and _acts_as_approve(ctx):
        yield Save(await approval(ctx, cause, no_issue))


async def _take_back(ctx: Context, cause: Cause) -> Effects:
    entry = withdrawal(ctx, Kind.LGTM, cause, subject=None)
    stands = bool(await _givers(ctx, entry))  # a later lgtm may have arrived first
    yield Save(entry)
    yield SetLabel(LGTM, stands)
    if not (skips_collaborators(ctx) or _is_assigned(ctx) or ctx.actor == ctx.item.author):
        yield SetAssignee(ctx.actor)
    if ctx.item.has_label(LGTM) and not stands:
        yield SetComment(LGTM, None)
        for request in _ask_again(ctx):
            yield request
    if cause is not Cause.REVIEW and _acts_as_approve(ctx):
        yield Save(withdrawal(ctx, Kind.APPROVAL, cause, ctx.actor))


async def _givers(ctx: Context, *also: Entry) -> list[str]:
    return [login for login, entry in (await standing(ctx, Kind.LGTM, *also)).items() if entry.revision == ctx.revision]


def _is_assigned(ctx: Context) -> bool:
    """Return whether the actor is an assignee. After a rename, the stored assignees may still have the old login."""
    return not ctx.item.assignees.isdisjoint({ctx.actor, ctx.origin.actor})


def _ask_again(ctx: Context) -> list[SetReviewer]:
    assignees = ctx.item.assignees - {ctx.item.author, ctx.actor} if ctx.options(OPTIONS).store_tree_hash else set()
    return [SetReviewer(login, because="lgtm was removed") for login in sorted(assignees)]


def _acts_as_approve(ctx: Context) -> bool:
    return ctx.is_enabled("approve") and ctx.options(APPROVE).lgtm_acts_as_approve
