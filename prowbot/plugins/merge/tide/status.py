"""Shows a decision as the `tide` status, in the words that Prow's tools read."""

from collections.abc import Sequence

from prowbot.engine.plugin.context import Context
from prowbot.model.effects import SetStatus
from prowbot.plugins.merge.blockers.blocker import Blocker, Kind
from prowbot.plugins.merge.blockers.queries import NEEDS_REVIEW
from prowbot.plugins.merge.merging.settings import CONTEXT, MERGE

IN_POOL = "In merge pool."

_ERRORS = (Kind.STUCK, Kind.PARKED, Kind.CONFLICT, Kind.HALTED, Kind.GITHUB)


def page_url(ctx: Context) -> str:
    return f"{ctx.public_url}/pulls/{ctx.repo}/{ctx.item.ref.number}"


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
