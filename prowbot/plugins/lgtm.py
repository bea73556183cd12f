"""Records that a reviewer is content with the code. An lgtm is for one head and one base, and a push ends it."""

import asyncio
import re
from dataclasses import replace
from functools import partial

from prowbot.config import Options, PerRepo
from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, PULL_REQUESTS, author, permission
from prowbot.engine.context import Context
from prowbot.engine.parser import command_lines
from prowbot.engine.past import Past
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects, Plugin
from prowbot.model.effects import Refuse, SetAssignee, SetComment, SetLabel, SetReviewer
from prowbot.model.events import LabeledByHand, Origin, Pushed, Retargeted, Reviewed
from prowbot.model.items import ReviewState, State, is_app
from prowbot.model.markdown import code
from prowbot.plugins.review.approvals import approval, moved_on
from prowbot.plugins.review.fingerprint import fingerprint
from prowbot.plugins.review.ledger import Cause, Entry, Kind, grant, lapse, standing, withdrawal
from prowbot.plugins.review.options import APPROVE, OWNERS_SECTIONS, REVIEW
from prowbot.plugins.review.owners import base_owners, skips_collaborators

LGTM = "lgtm"
_COMMAND = re.compile(r"/(remove-)?lgtm\b", re.IGNORECASE)


class LgtmOptions(Options):
    review_acts_as_lgtm: bool = False
    """An approving review acts as `/lgtm`, and a request for changes as `/lgtm cancel`."""
    store_tree_hash: bool = False
    """A push keeps `lgtm` if it leaves the tree as it was, as a squash does. Losing it asks the assignees again."""
    trusted_team_for_sticky_lgtm: str | None = None
    """The display name of a team whose members' pull requests keep `lgtm` through pushes."""


OPTIONS = PerRepo("lgtm", LgtmOptions)

plugin = Plugin("lgtm", __doc__, options=[OPTIONS, APPROVE, REVIEW, *OWNERS_SECTIONS])


@permission("collaborators (where `skip_collaborators` is set, owners of a changed file)")
async def reviewers(ctx: Context) -> bool:
    if not skips_collaborators(ctx):
        return await facts.is_collaborator(ctx, ctx.actor)
    changes, _ = await asyncio.gather(facts.changed_files(ctx), facts.fresh_base_tip(ctx))
    owners = await base_owners(ctx)
    if any(ctx.actor in owners.approvers(path).everyone | owners.reviewers(path).everyone for path in changes.paths):
        return True
    # A broken file names nobody, and its repair needs an lgtm too.
    return bool(owners.problems) and await facts.can_write(ctx, ctx.actor)


async def tree_if_stored(ctx: Context) -> str | None:
    return await _tree(ctx, ctx.pull.head_sha) if ctx.options(OPTIONS).store_tree_hash else None


GIVING_NEEDS = (facts.fresh_pull, reviewers.check, tree_if_stored)


@plugin.command("/lgtm [no-issue]", on=OPEN_PULL_REQUESTS, allow=reviewers, needs=GIVING_NEEDS)
async def lgtm(ctx: Context, no_issue: bool) -> Effects:
    """Add `lgtm` for the commit that you reviewed, and assign yourself. Authors cannot do it for their own."""
    async for effect in _give(ctx, Cause.COMMAND, no_issue):
        yield effect


@plugin.command("/lgtm cancel", aliases=("/remove-lgtm",), on=OPEN_PULL_REQUESTS, allow=author | reviewers)
async def cancel(ctx: Context) -> Effects:
    """Remove `lgtm`, whoever gave it."""
    async for effect in _take_back(ctx, Cause.COMMAND):
        yield effect


def _review_counts(ctx: Context, review: Reviewed) -> bool:
    speaks_for_itself = any(_COMMAND.match(line) for line in command_lines(review.body))
    return ctx.options(OPTIONS).review_acts_as_lgtm and not is_app(ctx.actor) and not speaks_for_itself


@plugin.listen(Reviewed, on=OPEN_PULL_REQUESTS, when=_review_counts, needs=GIVING_NEEDS)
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


@plugin.listen(LabeledByHand, on=OPEN_PULL_REQUESTS, when=lambda _, event: event.is_removal_of(LGTM))
async def on_unlabel(ctx: Context, event: LabeledByHand) -> Effects:
    yield Save(withdrawal(ctx, Kind.LGTM, Cause.LABEL, subject=None))


@plugin.listen(Retargeted, Pushed, on=PULL_REQUESTS)
async def on_move(ctx: Context, move: Retargeted | Pushed) -> Effects:
    outdated = [entry for entry in (await standing(ctx, Kind.LGTM)).values() if entry.revision != ctx.revision]
    lost = 0
    for entry in outdated:
        if isinstance(move, Pushed) and (cause := await _reason_to_keep(ctx, entry)):
            kept = replace(entry, cause=cause, head_sha=ctx.pull.head_sha, revision=ctx.revision, recorded_at=ctx.now)
            yield Save(kept)
        else:
            lost += 1
            yield Save(lapse(ctx, entry, Cause.PUSH if isinstance(move, Pushed) else Cause.NEW_BASE))

    if outdated and lost == len(outdated) and ctx.item.state is State.OPEN:
        pushed = f"The push of {ctx.pull.head_sha[:12]}"
        change = pushed if isinstance(move, Pushed) else f"The change of base to {code(ctx.pull.base_ref)}"
        yield SetComment(LGTM, f"{change} removed `lgtm`. Reviewers give it again with `/lgtm`.")
        for request in _ask_again(ctx):
            yield request


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    givers = await _givers(ctx)
    yield SetLabel(LGTM, bool(givers), because=", ".join(givers) or "nobody has given it for this commit")


@plugin.adopt(on=OPEN_PULL_REQUESTS)
async def adopt(ctx: Context, past: Past) -> Effects:
    """The label says whether there is an lgtm, and the history says whose."""
    added = past.added(LGTM)
    if not (past.item.has_label(LGTM) and past.item.pull and added):
        return
    options = ctx.options(OPTIONS)
    if past.moved_after(added) and not (options.store_tree_hash or options.trusted_team_for_sticky_lgtm):
        return

    origin, cause = added, Cause.LABEL
    for text, commands in past.texts():
        if text.author == past.item.author or text.created_at > added.stamp.at:
            continue
        if any(plugin.handler_of(command) is lgtm for command in commands):
            origin, cause = Origin.of(text), Cause.COMMAND
        elif options.review_acts_as_lgtm and text.review_state is ReviewState.APPROVED:
            origin, cause = Origin.of(text), Cause.REVIEW
    if origin.actor != past.item.author:
        head = past.item.pull.head_sha
        yield Save(grant(ctx, Kind.LGTM, cause, origin, adopted=True, head_sha=head, revision=past.revision))


async def _give(ctx: Context, cause: Cause, no_issue: bool = False) -> Effects:
    if ctx.actor == ctx.item.author:
        yield Refuse("you cannot give `lgtm` to your own pull request. Ask a reviewer with `/cc @LOGIN`.")
        return
    if ctx.moved_since:
        yield Refuse(moved_on(ctx, "lgtm", "comment `/lgtm` again"))
        return

    diff = await fingerprint(ctx) if ctx.options(REVIEW).keep_lgtm_on_same_diff else None
    entry = grant(ctx, Kind.LGTM, cause, fingerprint=diff)
    yield Save(entry)
    yield SetLabel(LGTM, bool(await _givers(ctx, entry)))
    if not skips_collaborators(ctx) and ctx.actor not in ctx.item.assignees:
        yield SetAssignee(ctx.actor)
    if tree := await tree_if_stored(ctx):
        yield SetComment(LGTM, f"LGTM label has been added.  <details>Git tree hash: {tree}</details>")
    if cause is not Cause.REVIEW and _acts_as_approve(ctx):
        yield Save(await approval(ctx, cause, no_issue))


async def _take_back(ctx: Context, cause: Cause) -> Effects:
    entry = withdrawal(ctx, Kind.LGTM, cause, subject=None)
    yield Save(entry)
    yield SetLabel(LGTM, bool(await _givers(ctx, entry)))
    if not skips_collaborators(ctx) and ctx.actor not in {ctx.item.author, *ctx.item.assignees}:
        yield SetAssignee(ctx.actor)
    if ctx.item.has_label(LGTM):
        yield SetComment(LGTM, None)
        for request in _ask_again(ctx):
            yield request
    if cause is not Cause.REVIEW and _acts_as_approve(ctx):
        yield Save(withdrawal(ctx, Kind.APPROVAL, cause, ctx.actor))


async def _givers(ctx: Context, *also: Entry) -> list[str]:
    return [login for login, entry in (await standing(ctx, Kind.LGTM, *also)).items() if entry.revision == ctx.revision]


async def _reason_to_keep(ctx: Context, entry: Entry) -> Cause | None:
    options = ctx.options(OPTIONS)
    if options.trusted_team_for_sticky_lgtm:
        team = await ctx.github.people.team_slug(options.trusted_team_for_sticky_lgtm)
        if team and await facts.in_team(ctx, team, ctx.item.author):
            return Cause.TRUSTED_AUTHOR
    if options.store_tree_hash and entry.head_sha and await _tree(ctx, entry.head_sha) == await tree_if_stored(ctx):
        return Cause.SAME_TREE
    if ctx.options(REVIEW).keep_lgtm_on_same_diff and entry.fingerprint and entry.fingerprint == await fingerprint(ctx):
        return Cause.SAME_DIFF
    return None


async def _tree(ctx: Context, commit: str) -> str:
    return await ctx.cache.fixed(f"tree {ctx.repo} {commit}", str, partial(ctx.github.contents.tree_of, commit))


def _ask_again(ctx: Context) -> list[SetReviewer]:
    assignees = ctx.item.assignees - {ctx.item.author, ctx.actor} if ctx.options(OPTIONS).store_tree_hash else set()
    return [SetReviewer(login, because="lgtm was removed") for login in sorted(assignees)]


def _acts_as_approve(ctx: Context) -> bool:
    return ctx.is_enabled("approve") and ctx.options(APPROVE).lgtm_acts_as_approve
