"""Deletes a merged pull request's branch, if it is in the same repository and nothing else needs it."""

from dataclasses import dataclass

import structlog

from prowbot.api import (
    PULL_REQUESTS,
    ByScope,
    Context,
    Effects,
    ItemTask,
    Merged,
    Options,
    Pattern,
    Plugin,
    Reader,
    Shared,
    StartTask,
    TaskContext,
    WorkerPool,
    for_repo,
)
from prowbot.model.errors import Invalid

log = structlog.get_logger()


class BranchCleanerOptions(Options):
    preserved_branches: ByScope[tuple[str, ...]] = {}
    """By org or repository, the branches that are never deleted: names, or regular expressions."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DeleteBranch(ItemTask, tag="branchcleaner.delete_branch"):
    branch: str
    merged_sha: str

    pool = WorkerPool("branch clean-up", size=1)
    lane = ""  # all pull requests share one lane


OPTIONS = Shared("branch_cleaner", BranchCleanerOptions)

plugin = Plugin("branchcleaner", __doc__, options=[OPTIONS])


def _is_own_branch(ctx: Context, event: Merged) -> bool:
    return (ctx.pull.head_repo or "").lower() == ctx.repo.lower()


@plugin.listen(Merged, on=PULL_REQUESTS, when=_is_own_branch)
async def clean(ctx: Context, event: Merged) -> Effects:
    branch = ctx.pull.head_ref
    levels = for_repo(ctx.options(OPTIONS).preserved_branches, ctx.repo)
    if not any(_covers(entry, branch) for level in levels for entry in level):
        yield StartTask(DeleteBranch(ctx.item.ref, branch=branch, merged_sha=ctx.pull.head_sha))


@plugin.worker
async def delete(ctx: TaskContext, task: DeleteBranch) -> None:
    if reason := await _reason_to_keep(ctx.reader(task.ref.repo), task):
        log.info("did not delete a branch", branch=task.branch, reason=reason)
        return
    try:
        await ctx.writer(task.ref.repo).delete_branch(task.branch)
    except Invalid as refusal:  # it is protected, or GitHub's own clean-up was quicker
        log.info("did not delete a branch", branch=task.branch, reason=str(refusal))


async def _reason_to_keep(github: Reader, task: DeleteBranch) -> str | None:
    if task.branch == await github.repository.default_branch():
        return "it is the default branch"
    if await github.repository.has_open_pulls(task.branch):
        return "that would close an open pull request"
    if await github.repository.has_received_merges(task.branch):
        return "pull requests have been merged into it, so it is no topic branch"
    # The tip is checked last, because GitHub cannot make the deletion conditional on it.
    if await github.contents.tip(task.branch) != task.merged_sha:
        return "it has moved or gone since the merge"
    return None


def _covers(entry: str, branch: str) -> bool:
    try:
        return entry == branch or Pattern(entry).search(branch)
    except ValueError:  # a name such as "c++"
        return False
