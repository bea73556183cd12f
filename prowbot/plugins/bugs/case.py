"""What we keep about a pull request's bug."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import Connection, Index, PrimaryKeyConstraint, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import ItemRef, Record, State
from prowbot.model.bugs import BugState
from prowbot.model.stored import from_json, to_json
from prowbot.plugins.bugs.rules import BugValidity, Report


class Condition(StrEnum):
    VALID = "valid"
    INVALID = "invalid"  # or missing, unreadable or turned away
    PENDING = "pending"
    TROUBLE = "trouble"


@dataclass(frozen=True, slots=True)
class ManualVerdict:
    """`bugzilla/valid-bug` or `bugzilla/invalid-bug`, set by hand."""

    valid: bool
    by: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackedBug:
    # What the pull request was like when we last acted. A change to any of these is what sets us going.
    bug: str | None
    base_ref: str
    state: State = State.OPEN
    may_write: bool = False  # to the tracker
    stale_vouches: frozenset[str] = frozenset()  # labels that were given before the title named this bug

    serial: int = 0  # of the newest errand; the results of older ones are dropped
    pending: bool = False
    trouble: str | None = None  # why that errand is delayed, or has failed
    backport_settled: bool = False

    report: Report | None = None
    rules_digest: str = ""  # of those that the report applied
    ruling: ManualVerdict | None = None
    done: tuple[str, ...] = ()  # to the bug, as sentences
    remarks: tuple[str, ...] = ()  # of the last errand
    quiet: bool = False  # adopted, and nothing has happened since that is worth a comment

    advanced: bool = False  # we have acted on its being valid, which a timed check does only once
    rested_in: BugState | None = None  # its state when someone last had it checked
    qa_sought: bool = False
    finished: bool = False  # we have seen it in its state after the merge

    @property
    def condition(self) -> Condition | None:
        """None where there is nothing to judge."""
        if self.ruling:
            return Condition.VALID if self.ruling.valid else Condition.INVALID
        if not self.bug:
            return None
        if self.trouble:
            return Condition.TROUBLE
        if not self.report:
            return Condition.PENDING
        return Condition.VALID if self.report.standing is BugValidity.VALID else Condition.INVALID


class TrackedBugRow(Record, kw_only=True):
    """The other columns repeat parts of `data`, for searching."""

    __tablename__ = "bug_cases"
    __table_args__ = (
        PrimaryKeyConstraint("repo", "number"),
        Index("bug_cases_by_state", "state", "standing"),
        Index("bug_cases_by_age", "state", "changed_at", "number", "repo", "condition", "standing", "bug"),
    )

    bug: Mapped[str | None]
    state: Mapped[State]
    standing: Mapped[BugValidity | None]
    changed_at: Mapped[datetime]
    data: Mapped[str]
    condition: Mapped[str | None] = mapped_column(default=None)

    @classmethod
    def of(cls, tracked: TrackedBug, now: datetime) -> "TrackedBugRow":
        standing = tracked.report.standing if tracked.report else None
        return cls(
            bug=tracked.bug,
            state=tracked.state,
            standing=standing,
            condition=tracked.condition,
            changed_at=now,
            data=to_json(tracked, TrackedBug),
        )

    @property
    def tracked(self) -> TrackedBug:
        tracked: TrackedBug = from_json(self.data, TrackedBug)
        return tracked


def load_idle_bugs(connection: Connection, overdue: datetime) -> dict[ItemRef, TrackedBug]:
    """Those of open pull requests that name a bug and await no errand, longest unchanged first.

    One that has waited since before `overdue` is included, as its result may have been lost.
    """
    query = select(TrackedBugRow.repo, TrackedBugRow.number, TrackedBugRow.changed_at, TrackedBugRow.data)
    query = query.where(TrackedBugRow.state == State.OPEN, TrackedBugRow.bug.is_not(None))
    rows = connection.execute(query.order_by(TrackedBugRow.changed_at, TrackedBugRow.number))
    tracked_bugs = ((row, from_json(row.data, TrackedBug)) for row in rows)
    return {
        ItemRef(row.repo, row.number): tracked
        for row, tracked in tracked_bugs
        if not tracked.pending or row.changed_at < overdue
    }
