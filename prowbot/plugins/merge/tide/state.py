"""What is kept about each branch's pool. Only the pool's own lane writes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field
from sqlalchemy import JSON, Connection, Index, PrimaryKeyConstraint, Select, Text, bindparam, cast, exists, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Record
from prowbot.db.base import Serial
from prowbot.db.prepared import Prepared
from prowbot.db.tables import TaskRow
from prowbot.model.stored import from_json, to_json
from prowbot.plugins.merge.candidates import Candidate, QueueStatus

MAX_QUEUE_READ = 200  # of a queue's front


@dataclass(frozen=True, slots=True)
class Member:
    number: int
    head_sha: str

    @classmethod
    def of(cls, candidate: Candidate) -> "Member":
        return cls(candidate.number, candidate.head_sha)


@dataclass(frozen=True, slots=True, kw_only=True)
class JobRound:
    """One round of jobs: a batch, whose runs are the pool's, or a retest, whose runs are the pull request's."""

    members: tuple[Member, ...]  # those of a batch that have yet to merge
    base_sha: str  # which each merge of a batch moves on
    jobs: tuple[str, ...]
    runs: tuple[str, ...] = ()  # of a batch
    started_at: datetime
    deadline: datetime
    proof: str | None = None  # once a batch has passed


@dataclass(frozen=True, slots=True)
class MergePermit:
    id: str
    number: int
    expires_at: datetime
    head_sha: str = ""
    serial: int = 0  # of the pull request's row


@dataclass(frozen=True, slots=True)
class Skip:
    """Keeps a pull request out until its row has changed, as that may take a while to show what we have told it."""

    serial: int
    until: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    __pydantic_config__ = ConfigDict(serialize_by_alias=True)  # an alias is the field's key in the stored JSON

    round: Annotated[JobRound | None, Field(alias="trial")] = None
    permit: Annotated[MergePermit | None, Field(alias="ticket")] = None
    suspects: tuple[Member, ...] = ()  # what is left of a failed batch, in which the fault must lie
    skips: Mapping[int, Skip] = field(default_factory=dict)
    misses: int = 0  # tickets in a row that came back with nothing merged and nothing changed
    rests_until: datetime | None = None


class PoolRow(Record, kw_only=True):
    __tablename__ = "merge_pools"
    __table_args__ = (PrimaryKeyConstraint("repo", "number", "branch"),)

    branch: Mapped[str]
    is_busy: Mapped[bool]
    data: Mapped[str]

    @classmethod
    def of(cls, branch: str, pool: Pool) -> "PoolRow":
        return cls(branch=branch, is_busy=bool(pool.round or pool.permit), data=to_json(pool, Pool))


class PoolAction(StrEnum):
    TESTING = "testing"
    PASSED = "passed"
    FAILED = "failed"
    DROPPED = "dropped"
    PARKED = "parked"
    MERGED = "merged"


class HistoryEntry(Record, kw_only=True):
    """A line of a pool's history."""

    __tablename__ = "merge_history"
    __table_args__ = (Index("merge_history_by_pool", "repo", "branch", "id"),)

    id: Mapped[Serial] = mapped_column(default=None)
    branch: Mapped[str]
    at: Mapped[datetime]
    deed: Mapped[PoolAction]
    pulls: Mapped[list[int]] = mapped_column(JSON)
    runs: Mapped[list[str]] = mapped_column(JSON, default_factory=list)
    detail: Mapped[str] = mapped_column(default="")  # as Markdown


_pools = PoolRow.__table__
_LOAD = Prepared(select(_pools.c.data).filter_by(repo=bindparam("repo"), branch=bindparam("branch")))


def load_pool(connection: Connection, repo: str, branch: str) -> Pool:
    stored = _LOAD.scalar(connection, {"repo": repo, "branch": branch})
    return from_json(stored, Pool) if stored else Pool()


def select_queue(repo: str, branch: str, *places: QueueStatus) -> Select[Candidate]:
    query = select(Candidate).where(Candidate.place.in_(places), Candidate.repo == repo, Candidate.base_ref == branch)
    return query.order_by(Candidate.priority, Candidate.number)


def load_queue(connection: Connection, repo: str, branch: str) -> list[Candidate]:
    rows = connection.execute(select_queue(repo, branch, QueueStatus.QUEUED).limit(MAX_QUEUE_READ))
    return [Candidate(**row._asdict()) for row in rows]


def is_filling(connection: Connection, repo: str, branch: str) -> bool:
    """Whether pull requests that a halt held back have yet to hear that it has ended."""
    lane = Candidate.repo + "#" + cast(Candidate.number, Text)
    waking = select_queue(repo, branch, QueueStatus.HALTED).where(
        exists().where(TaskRow.lane == lane, TaskRow.error.is_(None))
    )
    return connection.execute(waking.limit(1)).first() is not None
