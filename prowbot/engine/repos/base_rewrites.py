"""Treats a force-push to a pull request's base branch as a change of base, if merging would bring commits back.

GitHub sends the pull request no webhook for it, and goes on showing the old diff (getstackit/stackit#1193).
"""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime

from prowbot.engine.state.snapshot import Snapshot
from prowbot.github import Reader
from prowbot.model.errors import DiffTooSlow, Gone, NotYet
from prowbot.model.events import Event, Retargeted
from prowbot.model.items import Pull, State
from prowbot.model.lag import READ_LAG, wait_if_recent


@dataclass(frozen=True, slots=True)
class BaseRewritten(Event, tag="engine.base_rewritten"):
    branch: str
    at: datetime
    old_tip: str | None = None  # only the push's webhook names the commits
    new_tip: str | None = None


def is_unheard(snapshot: Snapshot, rewritten_at: datetime) -> bool:
    """Say whether we have yet to take in a force-push. The timeline may date one a little after its webhook."""
    if snapshot.revision and rewritten_at < snapshot.moved_at:  # GitHub has worked out the diff again since
        return False
    heard_at = snapshot.base_rewritten_at
    return heard_at is None or rewritten_at >= heard_at + READ_LAG


async def take_in(
    github: Reader, snapshot: Snapshot, rewrite: BaseRewritten, now: datetime
) -> tuple[Snapshot, list[Event]]:
    """Return the snapshot after the force-push, and the events that the plugins must hear."""
    pull = snapshot.item.pull
    if not pull or pull.base_ref != rewrite.branch or snapshot.item.state is not State.OPEN:
        return snapshot, []
    if not rewrite.old_tip and not is_unheard(snapshot, rewrite.at):
        return snapshot, []

    snapshot = replace(snapshot, base_rewritten_at=rewrite.at)
    if await _adds_the_same_commits(github, pull, rewrite):
        return snapshot, []
    if rewrite.old_tip and await github.contents.tip(rewrite.branch) == rewrite.old_tip:
        wait_if_recent(rewrite.at, now, "the force-push")  # or the old diff would be read again

    revision, moved_at = snapshot.revision + 1, max(snapshot.moved_at, rewrite.at)
    return replace(snapshot, revision=revision, retargeted_in=revision, moved_at=moved_at), [Retargeted(pull.base_ref)]


async def _adds_the_same_commits(github: Reader, pull: Pull, rewrite: BaseRewritten) -> bool:
    """Say whether the head adds the same commits to both tips. Where GitHub cannot tell, the answer is no."""
    if not (rewrite.old_tip and rewrite.new_tip):
        return False
    try:
        old, new = await asyncio.gather(
            github.diffs.compare(rewrite.old_tip, pull.head_sha), github.diffs.compare(rewrite.new_tip, pull.head_sha)
        )
    except (DiffTooSlow, Gone, NotYet):
        return False
    return (old.commits, old.total_commits) == (new.commits, new.total_commits)
