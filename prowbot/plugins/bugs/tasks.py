"""The tasks that read and change bugs in the tracker, and the events that carry their results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from prowbot.api import Effect, Emit, Event, ItemTask, StartTask, Task, WorkerPool
from prowbot.model.bugs import BugState
from prowbot.plugins.bugs.rules import Report

TRACKER = WorkerPool("tracker", size=4)


@dataclass(frozen=True, slots=True, kw_only=True)
class BugTask(ItemTask):
    """Work on one pull request's bug. `serial` shows whether a newer task has replaced this one."""

    bug: str
    base_ref: str
    serial: int

    pool = TRACKER

    @property
    def lane(self) -> str:
        """Tasks for one bug run one at a time, whichever pull requests they are for."""
        return self.bug


@dataclass(frozen=True, slots=True, kw_only=True)
class ValidateBug(BugTask, tag="bugzilla.validate_bug"):
    """Validate the bug. If it is valid, link it, move it and look up its QA contact, as the fields say."""

    link: bool
    move: bool
    move_only_from: BugState | None = None  # if set, the bug is moved only while it is still in this state
    seek_qa: bool = False
    qa_asked_for: bool = False  # someone typed `/bugzilla cc-qa`, so say why if no review is requested

    def in_shadow(self) -> Sequence[Effect]:
        return [StartTask(replace(self, link=False, move=False))]


@dataclass(frozen=True, slots=True, kw_only=True)
class AdvanceMergedBug(BugTask, tag="bugzilla.advance_merged_bug"):
    """Move the bug to `state_after_merge`, once all its pull requests have merged."""

    def in_shadow(self) -> Sequence[Effect]:
        return [Emit(self.ref, BugHandled(serial=self.serial))]


@dataclass(frozen=True, slots=True, kw_only=True)
class ReleaseBug(BugTask, tag="bugzilla.release_bug"):
    """Unlink the bug from a pull request that was closed or that no longer names it."""

    abandoned: bool  # the pull request was closed, rather than retitled

    def in_shadow(self) -> Sequence[Effect]:
        return [Emit(self.ref, BugHandled(serial=self.serial))] if self.abandoned else []


@dataclass(frozen=True, slots=True, kw_only=True)
class CloneBug(BugTask, tag="bugzilla.clone_bug"):
    """Clone the bug of a backport's parent for the backport's branch."""

    parent: int

    def in_shadow(self) -> Sequence[Effect]:
        return [Emit(self.ref, BugCloned(serial=self.serial, clone=None))]


@dataclass(frozen=True, slots=True)
class SweepBugs(Task, tag="bugzilla.sweep_bugs"):
    """Check the bugs of all open pull requests again."""

    pool = WorkerPool("bug sweeps", size=1)
    runs_in_shadow = True


@dataclass(frozen=True, slots=True, kw_only=True)
class BugHandled(Event, tag="bugzilla.bug_handled"):
    """What a worker found and did. The fields are copied to the `TrackedBug`."""

    serial: int
    report: Report | None = None
    rules_digest: str = ""
    state: BugState | None = None
    advanced: bool = False
    finished: bool = False
    done: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    qa_sought: bool = False
    qa_login: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class BugRechecked(Event, tag="bugzilla.bug_rechecked"):
    """A new verdict from a check that changed nothing in the tracker."""

    serial: int
    report: Report
    rules_digest: str


@dataclass(frozen=True, slots=True, kw_only=True)
class BugCloned(Event, tag="bugzilla.bug_cloned"):
    serial: int
    clone: str | None  # None if no clone was made
    remark: str | None = None
