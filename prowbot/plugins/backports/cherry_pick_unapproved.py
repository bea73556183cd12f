"""Blocks the merge of a pull request onto a release branch until it has the label `cherry-pick-approved`."""

from collections.abc import Callable

from pydantic import field_validator

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    AdoptionHistory,
    Context,
    Effects,
    Options,
    Origin,
    Pattern,
    Plugin,
    Pushed,
    Retargeted,
    ReviewState,
    SetComment,
    SetLabel,
    Shared,
    State,
)
from prowbot.plugins.review.shared.diffs import changed_since, reviewed_diff, save_reviewed_diff
from prowbot.plugins.review.shared.options import REVIEW

APPROVED = "cherry-pick-approved"
UNAPPROVED = "do-not-merge/cherry-pick-not-approved"
TOPIC = "cherry-pick-approval"
WITHDRAWAL_TOPIC = "cherry-pick-withdrawal"

_RELEASES = Pattern("^release-.*$")
_EXPLANATION = f"This pull request is for a release branch, so it cannot merge until it has the label `{APPROVED}`."


class ReleaseBranches(Options):
    branchregexp: Pattern = _RELEASES
    """The base branches whose pull requests count as cherry-picks."""

    @field_validator("branchregexp")
    @classmethod
    def _blank_is_the_default(cls, pattern: Pattern) -> Pattern:
        return pattern if pattern.source else _RELEASES

    def is_crossed_by(self, ctx: Context, move: Retargeted) -> bool:
        """Say whether a change of base branch was from or to a release branch."""
        return self.branchregexp.search(move.before) or self.branchregexp.search(ctx.pull.base_ref)


class UnapprovedOptions(ReleaseBranches):
    comment: str = ""
    """What the author is told, as Markdown. By default, one sentence that names the label."""


OPTIONS = Shared("cherry_pick_unapproved", UnapprovedOptions)

plugin = Plugin("cherry-pick-unapproved", __doc__, options=[OPTIONS, REVIEW])
plugin.label(
    UNAPPROVED,
    color="e11d21",
    description="Waits for approval to go into a release branch.",
    blocks="It is not approved for this release branch.",
    remedy="Ask a release manager for `cherry-pick-approved`.",
)


def add_withdrawal_handlers(plugin: Plugin, is_release_branch: Callable[[Context], bool]) -> None:
    """Make a plugin remove `cherry-pick-approved` when the diff changes. A clean rebase keeps it."""

    def applies(ctx: Context) -> bool:
        is_approved = ctx.item.has_label(APPROVED) and ctx.item.state is not State.MERGED
        return is_approved and is_release_branch(ctx) and not ctx.options(REVIEW).approvals_cover_later_changes

    plugin.listen(Pushed, on=PULL_REQUESTS, when=lambda ctx, _: applies(ctx))(_withdraw_if_changed)

    @plugin.rule(on=OPEN_PULL_REQUESTS)
    async def keep_approved_diff(ctx: Context) -> Effects:
        if applies(ctx):
            yield SetComment(WITHDRAWAL_TOPIC, None)
            yield await save_reviewed_diff(ctx)

    @plugin.adopt(on=OPEN_PULL_REQUESTS)
    async def adopt(ctx: Context, past: AdoptionHistory) -> Effects:
        if past.item.has_label(APPROVED) and applies(ctx) and not _was_approved_at_head(ctx, past):
            yield _withdrawal("nothing shows that it was given to this commit")


async def _withdraw_if_changed(ctx: Context, push: Pushed) -> Effects:
    diff = await reviewed_diff(ctx, ctx.revision)
    if not diff or diff.head_sha != push.before or await changed_since(ctx, diff) != frozenset():
        yield _withdrawal(f"the push of {ctx.pull.head_sha[:12]} may have changed the diff")


def _withdrawal(why: str) -> list[SetLabel | SetComment]:
    text = f"`{APPROVED}` was removed, because {why}. Ask a release manager to approve it again."
    return [SetLabel(APPROVED, False, because=why), SetComment(WITHDRAWAL_TOPIC, text)]


def _was_approved_at_head(ctx: Context, past: AdoptionHistory) -> bool:
    """Say whether the label followed an approving review of the head. Commit dates can be forged."""
    added = past.added(APPROVED)
    reviews = (Origin.of(text) for text in past.history.texts if text.review_state is ReviewState.APPROVED)
    if added is None or past.moved_after(added):
        return False
    return any(review.head == ctx.pull.head_sha and review.stamp.at <= added.stamp.at for review in reviews)


add_withdrawal_handlers(plugin, lambda ctx: ctx.options(OPTIONS).branchregexp.search(ctx.pull.base_ref))


@plugin.listen(Retargeted, on=OPEN_PULL_REQUESTS, when=lambda ctx, move: ctx.options(OPTIONS).is_crossed_by(ctx, move))
async def withdraw_on_retarget(ctx: Context, move: Retargeted) -> Effects:
    yield SetLabel(APPROVED, False, because="the base branch has changed")
    if not ctx.options(OPTIONS).branchregexp.search(ctx.pull.base_ref):
        yield SetLabel(UNAPPROVED, False, because="the base is no longer a release branch")
        yield SetComment(TOPIC, None)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label_and_comment(ctx: Context) -> Effects:
    options = ctx.options(OPTIONS)
    if not options.branchregexp.search(ctx.pull.base_ref):
        return
    approved = ctx.item.has_label(APPROVED)
    yield SetLabel(UNAPPROVED, not approved)
    if approved:
        yield SetComment(TOPIC, None)
    elif not ctx.before.has_label(UNAPPROVED):  # a label that predates prowbot has been explained already
        yield SetComment(TOPIC, options.comment.strip() or _EXPLANATION)
