"""Where each pull request stands in its merge queue. Only its own lane writes these rows."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from functools import partial

from sqlalchemy import Index, PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Context, Record, Task, WorkerPool
from prowbot.db.records import load_records


class QueueStatus(StrEnum):
    GONE = "gone"  # merged or closed
    BLOCKED = "blocked"
    CHECKING = "checking"  # blocked by nothing but checks
    HALTED = "halted"  # blocked by nothing but a pause or a blocker issue
    QUEUED = "queued"


class Candidate(Record, kw_only=True):
    __tablename__ = "candidates"
    __table_args__ = (
        PrimaryKeyConstraint("repo", "number"),
        Index("candidates_by_pool", "place", "repo", "base_ref"),
        Index("candidates_by_parking", "parked_until"),
    )

    base_ref: Mapped[str]
    head_sha: Mapped[str]
    head_seen_at: Mapped[datetime]

    place: Mapped[QueueStatus] = mapped_column(default=QueueStatus.BLOCKED)
    priority: Mapped[int] = mapped_column(default=0)  # the lowest goes first
    is_clear: Mapped[bool] = mapped_column(default=False)  # otherwise, a queued one has jobs that are owed or running
    is_testing: Mapped[bool] = mapped_column(default=False)
    is_trusted: Mapped[bool] = mapped_column(default=False)  # its code may run
    ended_runs: Mapped[int] = mapped_column(default=0)
    serial: Mapped[int] = mapped_column(default=0)  # rises when any of these changes, which is news for the pool

    parked_why: Mapped[str | None] = mapped_column(default=None)
    parked_remedy: Mapped[str] = mapped_column(default="")
    parked_until: Mapped[datetime | None] = mapped_column(default=None)

    shown: Mapped[str] = mapped_column(default="")  # the last status that we set
    config_version: Mapped[str] = mapped_column(default="")
    queued_at: Mapped[datetime | None] = mapped_column(default=None)  # since when it has waited for the bot to merge it
    reviews: Mapped[str | None] = mapped_column(default=None)  # see `change_requests`; None until they are known


class AttemptStage(StrEnum):
    MERGING = "merging"
    MERGED = "merged"
    DECLINED = "declined"


class MergeAttempt(Record, kw_only=True):
    """The pull request's answer to the newest ticket that its pool has given it."""

    __tablename__ = "merge_turns"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    ticket: Mapped[str]
    stage: Mapped[AttemptStage]
    merge_sha: Mapped[str | None] = mapped_column(default=None)
    refusal: Mapped[str | None] = mapped_column(default=None)


async def stored_candidate(ctx: Context) -> Candidate | None:
    """As its pool sees it: without what this event has saved."""
    return next(iter(await ctx.query(partial(load_records, model=Candidate, ref=ctx.item.ref), indexed=True)), None)


async def candidate_of(ctx: Context) -> Candidate:
    """A new head or base starts afresh, but for the reviews."""
    pull = ctx.pull
    stored = next(iter(await ctx.records(Candidate)), None)
    if stored and (stored.head_sha, stored.base_ref) == (pull.head_sha, pull.base_ref):
        return stored
    return replace(new_candidate(ctx), serial=stored.serial, reviews=stored.reviews) if stored else new_candidate(ctx)


def new_candidate(ctx: Context) -> Candidate:
    return Candidate(base_ref=ctx.pull.base_ref, head_sha=ctx.pull.head_sha, head_seen_at=ctx.now)


@dataclass(frozen=True, slots=True)
class AdvancePool(Task, tag="tide.advance_pool"):
    """Take the next step for one branch, whatever that is."""

    repo: str
    branch: str

    pool = WorkerPool("merge pools", size=4)

    @property
    def lane(self) -> str:
        return f"{self.repo} {self.branch}"
