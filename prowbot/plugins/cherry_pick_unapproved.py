"""Blocks the merge of a pull request onto a release branch until it has the label `cherry-pick-approved`."""

from pydantic import field_validator

from prowbot.config import Options, Shared
from prowbot.engine.access import OPEN_PULL_REQUESTS
from prowbot.engine.context import Context
from prowbot.engine.plugin import Effects, Plugin
from prowbot.formats.patterns import Pattern
from prowbot.model.effects import SetComment, SetLabel
from prowbot.model.events import Retargeted

APPROVED = "cherry-pick-approved"
UNAPPROVED = "do-not-merge/cherry-pick-not-approved"
TOPIC = "cherry-pick-approval"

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
        return self.branchregexp.search(move.before) or self.branchregexp.search(ctx.pull.base_ref)


class UnapprovedOptions(ReleaseBranches):
    comment: str = ""
    """What the author is told, as Markdown. By default, one sentence that names the label."""


OPTIONS = Shared("cherry_pick_unapproved", UnapprovedOptions)

plugin = Plugin("cherry-pick-unapproved", __doc__, options=[OPTIONS])


@plugin.listen(Retargeted, on=OPEN_PULL_REQUESTS, when=lambda ctx, move: ctx.options(OPTIONS).is_crossed_by(ctx, move))
async def start_over(ctx: Context, move: Retargeted) -> Effects:
    yield SetLabel(APPROVED, False, because="the base branch has changed")
    if not ctx.options(OPTIONS).branchregexp.search(ctx.pull.base_ref):
        yield SetLabel(UNAPPROVED, False, because="the base is no longer a release branch")
        yield SetComment(TOPIC, None)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    options = ctx.options(OPTIONS)
    if not options.branchregexp.search(ctx.pull.base_ref):
        return
    approved = ctx.item.has_label(APPROVED)
    yield SetLabel(UNAPPROVED, not approved)
    if approved:
        yield SetComment(TOPIC, None)
    elif not ctx.before.has_label(UNAPPROVED):  # a label from before our time has been explained already
        yield SetComment(TOPIC, options.comment.strip() or _EXPLANATION)
