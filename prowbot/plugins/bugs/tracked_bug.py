"""What is stored about a pull request's bug, and which task to start when the pull request changes."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, StrEnum, auto

from sqlalchemy import Connection, Index, PrimaryKeyConstraint, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Config, Context, ItemRef, Record, StartTask, State, facts
from prowbot.model.bugs import BugState
from prowbot.model.stored import from_json, to_json
from prowbot.plugins.bugs.options import rules_for
from prowbot.plugins.bugs.rules import BugValidity, Report
from prowbot.plugins.bugs.tasks import AdvanceMergedBug, BugTask, CloneBug, ReleaseBug, ValidateBug
from prowbot.plugins.bugs.titles import bug_in, parent_in

TRUST_LABELS = frozenset({"ok-to-test", "lgtm", "approved"})


class Condition(StrEnum):
    """The state of a tracked bug, as the dashboard shows it."""

    VALID = "valid"
    INVALID = "invalid"  # or missing, unreadable or in a group that is not allowed
    PENDING = "pending"
    TROUBLE = "trouble"


@dataclass(frozen=True, slots=True)
class ManualVerdict:
    """`bugzilla/valid-bug` or `bugzilla/invalid-bug`, as set by a person."""

    valid: bool
    by: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackedBug:
    """The bug that a pull request names, its verdict, and what the bot has done in Bugzilla. Stored as JSON."""

    # The pull request as the bot last saw it. A change to any of these starts a task.
    bug: str | None
    base_ref: str
    state: State = State.OPEN
    may_write: bool = False  # the pull request is trusted enough for the bot to change the bug
    stale_vouches: frozenset[str] = frozenset()  # `TRUST_LABELS` set before the title named this bug; they don't count

    serial: int = 0  # the number of the newest task; the results of older tasks are dropped
    pending: bool = False  # the newest task has not sent its result yet
    trouble: str | None = None  # why the newest task is delayed or has failed
    backport_settled: bool = False  # the bug has been cloned for this backport, or it is too late to clone it

    report: Report | None = None
    rules_digest: str = ""  # a hash of the branch rules that the report applied
    ruling: ManualVerdict | None = None  # a verdict that a person set by label, which overrides the report
    done: tuple[str, ...] = ()  # what was done to the bug, as sentences
    remarks: tuple[str, ...] = ()  # what the last task could not do, as sentences
    quiet: bool = False  # adopted, and nothing has happened since that is worth a comment

    advanced: bool = False  # the valid bug has been linked and moved, which a timed check does only once
    rested_in: BugState | None = None  # the bug's state after the last `CheckCause.CHANGE` check
    qa_sought: bool = False  # the QA contact has been looked up
    finished: bool = False  # the bug has been seen in `state_after_merge`

    @property
    def validity(self) -> BugValidity | None:
        return self.report.standing if self.report else None

    @property
    def condition(self) -> Condition | None:
        """The dashboard's state, or None if the title names no bug and there is no manual verdict."""
        if self.ruling:
            return Condition.VALID if self.ruling.valid else Condition.INVALID
        if not self.bug:
            return None
        if self.trouble:
            return Condition.TROUBLE
        if not self.report:
            return Condition.PENDING
        return Condition.VALID if self.validity is BugValidity.VALID else Condition.INVALID

    def has_outdated_rules(self, config: Config, repo: str) -> bool:
        """Say whether the branch's rules have changed since the verdict."""
        return self.rules_digest not in ("", rules_for(config, repo, self.base_ref).digest)


class TrackedBugRow(Record, kw_only=True):
    """A `TrackedBug` as JSON in `data`. The other columns repeat parts of it, for searching."""

    __tablename__ = "bug_cases"
    __table_args__ = (
        PrimaryKeyConstraint("repo", "number"),
        Index("bug_cases_by_state", "state", "standing"),
        Index("bug_cases_by_age", "state", "changed_at", "number", "repo", "condition", "standing", "bug"),
    )

    bug: Mapped[str | None]
    state: Mapped[State]
    standing: Mapped[BugValidity | None]  # `TrackedBug.validity`
    changed_at: Mapped[datetime]
    data: Mapped[str]
    condition: Mapped[str | None] = mapped_column(default=None)

    @classmethod
    def of(cls, tracked: TrackedBug, now: datetime) -> "TrackedBugRow":
        return cls(
            bug=tracked.bug,
            state=tracked.state,
            standing=tracked.validity,
            condition=tracked.condition,
            changed_at=now,
            data=to_json(tracked, TrackedBug),
        )

    @property
    def tracked(self) -> TrackedBug:
        tracked: TrackedBug = from_json(self.data, TrackedBug)
        return tracked


class CheckCause(Enum):
    """Why a bug is checked. Only a `CHANGE` may move a bug out of the state that a person has put it in."""

    CHANGE = auto()  # a change to the pull request, or a trusted person's command
    PASSIVE = auto()  # a push, or a stranger's command
    TIMER = auto()


async def load_tracked_bug(ctx: Context) -> TrackedBug | None:
    return next((row.tracked for row in await ctx.records(TrackedBugRow)), None)


def load_idle_bugs(connection: Connection, overdue: datetime) -> dict[ItemRef, TrackedBug]:
    """Return the bugs of open pull requests that await no task, the longest unchanged first.

    A bug that has waited since before `overdue` is included, because its task's result may have been lost.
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


async def sync_with_pull(ctx: Context, old: TrackedBug | None) -> tuple[TrackedBug, list[StartTask]]:
    """Bring the tracked bug up to date with the pull request, and return it with the tasks to start."""
    bug, base, state = bug_in(ctx.item.title), ctx.pull.base_ref, ctx.item.state
    before = tracked = old or TrackedBug(bug=None, base_ref=base)
    trust_labels = frozenset(label for label in TRUST_LABELS if ctx.item.has_label(label))
    starts = []

    if bug != before.bug:
        if before.bug and before.may_write and before.state is State.OPEN:
            release = ReleaseBug(
                ref=ctx.item.ref, bug=before.bug, base_ref=before.base_ref, serial=before.serial, abandoned=False
            )
            starts.append(StartTask(release))
        # Trust labels given under the old title stop counting, or a stranger could retitle to move any bug.
        tracked = TrackedBug(bug=bug, base_ref=base, serial=before.serial + 1, backport_settled=before.backport_settled)
        tracked = replace(tracked, stale_vouches=trust_labels, may_write=bug is not None and await _trusts_author(ctx))
    elif base != before.base_ref:
        tracked = replace(tracked, base_ref=base, report=None, ruling=None, remarks=(), advanced=False)

    if before.state is State.CLOSED and state is State.OPEN:
        tracked = replace(tracked, report=None, done=(), remarks=(), advanced=False)  # sweeps skip closed pull requests

    has_trust_label = state is State.OPEN and bool(trust_labels - tracked.stale_vouches)
    just_merged = state is State.MERGED and before.state is not State.MERGED and bug == before.bug
    tracked = replace(
        tracked,
        state=state,
        stale_vouches=tracked.stale_vouches & trust_labels,
        may_write=tracked.may_write or has_trust_label or just_merged,
    )
    if (bug, base, state, tracked.may_write) == (before.bug, before.base_ref, before.state, before.may_write):
        return tracked, starts
    tracked, start = start_task(ctx, tracked, CheckCause.CHANGE)
    return tracked, starts + start


async def with_trust(ctx: Context, tracked: TrackedBug) -> TrackedBug:
    """Check again whether the author is trusted, since the author may have joined the organisation."""
    return tracked if tracked.may_write or not tracked.bug else replace(tracked, may_write=await _trusts_author(ctx))


def start_task(
    ctx: Context, tracked: TrackedBug, why: CheckCause, cc_qa: bool = False
) -> tuple[TrackedBug, list[StartTask]]:
    """Increase the tracked bug's serial, and return the bug with the task to start, if there is one."""
    tracked = replace(tracked, serial=tracked.serial + 1, trouble=None, quiet=tracked.quiet and why is CheckCause.TIMER)
    task = _choose_task(ctx, tracked, why is not CheckCause.CHANGE, cc_qa)
    if isinstance(task, ValidateBug) and tracked.may_write:
        tracked = replace(tracked, backport_settled=True)  # adding the cherry-pick marker later must not clone
    starts = [StartTask(task, background=why is CheckCause.TIMER)] if task else []
    return replace(tracked, pending=task is not None), starts


def _choose_task(ctx: Context, tracked: TrackedBug, is_passive: bool, cc_qa: bool) -> BugTask | None:
    if not tracked.bug:
        return None
    ref, bug, base, serial = ctx.item.ref, tracked.bug, tracked.base_ref, tracked.serial
    rules = rules_for(ctx.config, ctx.repo, base)
    if tracked.state is State.MERGED:
        wanted = tracked.may_write and rules.state_after_merge is not None and not (is_passive and tracked.finished)
        return AdvanceMergedBug(ref=ref, bug=bug, base_ref=base, serial=serial) if wanted else None
    if tracked.state is State.CLOSED:
        wanted = tracked.may_write and rules.add_external_link
        return ReleaseBug(ref=ref, bug=bug, base_ref=base, serial=serial, abandoned=True) if wanted else None

    parent = parent_in(ctx.item.body)
    if parent and rules.enable_backporting and tracked.may_write and not tracked.backport_settled:
        return CloneBug(ref=ref, bug=bug, base_ref=base, serial=serial, parent=parent)
    may_act = tracked.may_write and not (is_passive and tracked.advanced)
    return ValidateBug(
        ref=ref,
        bug=bug,
        base_ref=base,
        serial=serial,
        link=may_act,
        move=may_act and (not is_passive or bool(tracked.rested_in and rules.valid_states)),
        move_only_from=tracked.rested_in if is_passive else None,
        seek_qa=cc_qa or not tracked.qa_sought,
        qa_asked_for=cc_qa,
    )


async def is_trusted(ctx: Context, login: str) -> bool:
    return ctx.is_bot(login) or await facts.is_collaborator(ctx, login) or await facts.is_member(ctx, login)


async def _trusts_author(ctx: Context) -> bool:
    return await is_trusted(ctx, ctx.item.author)
