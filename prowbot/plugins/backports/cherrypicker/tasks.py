"""The cherry-picker's tasks, and the events that pass between a pull request, its workers and its backports."""

from collections.abc import Sequence
from dataclasses import dataclass

from prowbot.api import Effect, Emit, Event, ItemTask, State, Task
from prowbot.engine.tasks.context import GIT
from prowbot.plugins.backports.cherrypicker.picks import Stage


@dataclass(frozen=True, slots=True, kw_only=True)
class PickTask(ItemTask):
    """Git work for one pick. `serial` shows whether the pick has been cancelled or requested again since."""

    branch: str
    serial: int

    pool = GIT

    @property
    def lane(self) -> str:
        return f"{self.ref} {self.branch}"

    def progress(self, stage: Stage, detail: str = "") -> "PickProgressed":
        return PickProgressed(branch=self.branch, serial=self.serial, stage=stage, detail=detail)


@dataclass(frozen=True, slots=True, kw_only=True)
class TryPick(PickTask, tag="cherrypicker.try_pick"):
    """Find out before the merge whether the pick would conflict. Nothing is pushed."""

    runs_in_shadow = True

    base_ref: str


@dataclass(frozen=True, slots=True, kw_only=True)
class MakePick(PickTask, tag="cherrypicker.make_pick"):
    """Cherry-pick a merged pull request and open the backport."""

    def in_shadow(self) -> Sequence[Effect]:
        return [Emit(self.ref, self.progress(Stage.CANCELLED, "it was left to the live bot, in shadow mode"))]


@dataclass(frozen=True, slots=True, kw_only=True)
class PickProgressed(Event, tag="cherrypicker.pick_progressed"):
    """A worker's result, sent to the source pull request."""

    branch: str
    serial: int
    stage: Stage
    pull: int | None = None
    issue: int | None = None
    conflicts: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    detail: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class BackportOpened(Event, tag="cherrypicker.backport_opened"):
    """Sent to a new backport, to give it its assignee, its labels and the rest of its chain."""

    requester: str | None
    requester_id: int | None = None
    labels: tuple[str, ...]
    chain: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class BackportChanged(Event, tag="cherrypicker.backport_changed"):
    """Sent to the source when a pull request that claims to be its backport opens, merges or closes."""

    branch: str
    pull: int
    state: State
    author: str
    trusted: bool  # the author is trusted, or the backport was merged while it named this source


@dataclass(frozen=True, slots=True)
class FindMissedCloses(Task, tag="cherrypicker.find_missed_closes"):
    """Look for merges and closes whose webhooks never came, so that no pick waits for ever."""

    pool = GIT
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class CloseMissed(Event, tag="cherrypicker.close_missed"):
    """The pull request was merged or closed, and no webhook said so."""
