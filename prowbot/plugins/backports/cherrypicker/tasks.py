"""The work that is done in git, and the news that passes between a pull request and its backports."""

from collections.abc import Sequence
from dataclasses import dataclass

from prowbot.api import Effect, Emit, Event, ItemTask, State, Task
from prowbot.plugins.backports.cherrypicker.picks import Stage
from prowbot.plugins.shared.mirroring import GIT


@dataclass(frozen=True, slots=True, kw_only=True)
class PickTask(ItemTask):
    branch: str
    serial: int

    pool = GIT

    @property
    def lane(self) -> str:
        return f"{self.ref} {self.branch}"


@dataclass(frozen=True, slots=True, kw_only=True)
class TryPick(PickTask, tag="cherrypicker.try_pick"):
    runs_in_shadow = True

    base_ref: str


@dataclass(frozen=True, slots=True, kw_only=True)
class MakePick(PickTask, tag="cherrypicker.make_pick"):
    def in_shadow(self) -> Sequence[Effect]:
        why = "it was left to the live bot, in shadow mode"
        return [
            Emit(self.ref, PickProgressed(branch=self.branch, serial=self.serial, stage=Stage.CANCELLED, detail=why))
        ]


@dataclass(frozen=True, slots=True, kw_only=True)
class PickProgressed(Event, tag="cherrypicker.pick_progressed"):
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
    """To the new pull request, whoever opened it. What Prow writes there as commands comes this way."""

    requester: str | None
    requester_id: int | None = None
    labels: tuple[str, ...]
    chain: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class BackportChanged(Event, tag="cherrypicker.backport_changed"):
    """To the source, from a pull request that says that it is its backport."""

    branch: str
    pull: int
    state: State
    author: str
    trusted: bool  # its author is, or it was merged while it said so


@dataclass(frozen=True, slots=True)
class FindMissedCloses(Task, tag="cherrypicker.find_missed_closes"):
    pool = GIT
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class CloseMissed(Event, tag="cherrypicker.close_missed"):
    """The pull request was merged or closed, and no webhook said so."""
