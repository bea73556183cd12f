"""Treats a rewritten base branch as a change of base, if merging the pull request would now add other commits.

After a force-push to the base, GitHub sends the pull request no webhook and goes on showing the old diff
(getstackit/stackit#1193). Deleting the base closes the pull request, which can be reopened once any branch has that
name (isaacs/github#1557). So each reopening is checked too.
"""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime

from prowbot.engine.state.snapshot import Snapshot
from prowbot.github import Reader
from prowbot.model.clock import READ_LAG, wait_if_recent
from prowbot.model.errors import DiffTooSlow, Gone, NotYet
from prowbot.model.events import Event, Retargeted
from prowbot.model.items import State


@dataclass(frozen=True, slots=True)
class BaseRewritten(Event, tag="engine.base_rewritten"):
    """A pull request's base branch has been force-pushed, or may have been while the pull request was closed."""

    branch: str
    at: datetime
    old_tip: str | None = None  # only a push webhook names the two commits
    new_tip: str | None = None


def is_unhandled(snapshot: Snapshot, rewritten_at: datetime) -> bool:
    """Return whether a rewrite in the timeline is new. The timeline may date it a little later than its webhook."""
    if snapshot.revision and rewritten_at < snapshot.moved_at:  # GitHub has recomputed the diff since
        return False
    handled_at = snapshot.base_rewritten_at
    return handled_at is None or rewritten_at >= handled_at + READ_LAG


async def apply_rewrite(
    github: Reader, snapshot: Snapshot, rewrite: BaseRewritten, now: datetime
) -> tuple[Snapshot, list[Event]]:
    """Return the snapshot after the rewrite, with a `Retargeted` event if the pull request's commits have changed."""
    pull = snapshot.item.pull
    if not pull or pull.base_ref != rewrite.branch or snapshot.item.state is not State.OPEN:
        return snapshot, []

    old_tip = rewrite.old_tip or pull.base_sha
    new_tip = rewrite.new_tip or await github.contents.tip(rewrite.branch)
    snapshot = replace(snapshot, base_rewritten_at=rewrite.at)
    if await _adds_the_same_commits(github, pull.head_sha, old_tip, new_tip):
        return snapshot, []
    if rewrite.old_tip and await github.contents.tip(rewrite.branch) == rewrite.old_tip:
        wait_if_recent(rewrite.at, now, "the force-push")  # GitHub still shows the old tip, and so the old diff

    retargeted = replace(
        snapshot,
        item=replace(snapshot.item, pull=replace(pull, base_sha=new_tip)),
        revision=snapshot.revision + 1,
        retargeted_in=snapshot.revision + 1,
        moved_at=max(snapshot.moved_at, rewrite.at),
    )
    return retargeted, [Retargeted(pull.base_ref)]


async def _adds_the_same_commits(github: Reader, head: str, old_tip: str | None, new_tip: str | None) -> bool:
    """Return whether the head adds the same commits to both tips, and False if GitHub cannot tell."""
    if not (old_tip and new_tip):
        return False
    if old_tip == new_tip:
        return True
    try:
        old, new = await asyncio.gather(github.diffs.compare(old_tip, head), github.diffs.compare(new_tip, head))
    except (DiffTooSlow, Gone, NotYet):
        return False
    return (old.commits, old.total_commits) == (new.commits, new.total_commits)
