"""The work that is done in the tracker, and what comes back from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from prowbot.api import Effect, Emit, Event, ItemTask, StartTask, Task, WorkerPool
from prowbot.model.bugs import BugState
from prowbot.plugins.bugs.rules import Report

TRACKER = WorkerPool("tracker", size=4)


@dataclass(frozen=True, slots=True, kw_only=True)
class BugTask(ItemTask):
    bug: str
    base_ref: str
    serial: int

    pool = TRACKER

    @property
    def lane(self) -> str:
        """One at a time for each bug, whichever pull requests they are for."""
        return self.bug


@dataclass(frozen=True, slots=True, kw_only=True)
class ValidateBug(BugTask, tag="bugzilla.validate_bug"):
    link: bool  # if it is valid
    move: bool  # likewise
    move_only_from: BugState | None = None
    seek_qa: bool = False
    qa_asked_for: bool = False

    def in_shadow(self) -> Sequence[Effect]:
        return [StartTask(replace(self, link=False, move=False))]


@dataclass(frozen=True, slots=True, kw_only=True)
class AdvanceMergedBug(BugTask, tag="bugzilla.advance_merged_bug"):
    """The pull request has merged."""

    def in_shadow(self) -> Sequence[Effect]:
        return [Emit(self.ref, BugHandled(serial=self.serial))]


@dataclass(frozen=True, slots=True, kw_only=True)
class ReleaseBug(BugTask, tag="bugzilla.release_bug"):
    abandoned: bool  # the pull request was closed, rather than retitled

    def in_shadow(self) -> Sequence[Effect]:
        return [Emit(self.ref, BugHandled(serial=self.serial))] if self.abandoned else []


@dataclass(frozen=True, slots=True, kw_only=True)
class CloneBug(BugTask, tag="bugzilla.clone_bug"):
    parent: int

    def in_shadow(self) -> Sequence[Effect]:
        return [Emit(self.ref, BugCloned(serial=self.serial, clone=None))]


@dataclass(frozen=True, slots=True)
class SweepBugs(Task, tag="bugzilla.sweep_bugs"):
    pool = WorkerPool("bug sweeps", size=1)
    runs_in_shadow = True


@dataclass(frozen=True, slots=True, kw_only=True)
class BugHandled(Event, tag="bugzilla.bug_handled"):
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
    serial: int
    report: Report
    rules_digest: str


@dataclass(frozen=True, slots=True, kw_only=True)
class BugCloned(Event, tag="bugzilla.bug_cloned"):
    serial: int
    clone: str | None  # None where none is called for
    remark: str | None = None
