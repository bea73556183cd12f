"""Tasks: slow work that a handler starts and a worker does, away from the item's lane."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from prowbot.config import Config
from prowbot.model.effects import Effect
from prowbot.model.events import Event
from prowbot.model.items import ItemRef
from prowbot.model.stored import Stored, Tagged, to_json
from prowbot.queue import QueuedTask


@dataclass(frozen=True, slots=True)
class WorkerPool:
    """A limit on how many tasks run at once. A pool that is stuck delays no other pool, and no command.

    `size` is the limit for each process: a number, or a function of the config. Set `is_slow` if a task can take more
    than a few seconds. A process that is stopping then interrupts the task, which runs again later.
    """

    name: str
    size: int | Callable[[Config], int]
    is_slow: bool = False
    is_awaited: bool = False  # a stopping process waits for the running tasks, however long they take
    has_spare_places: bool = False  # lets a slow pool exceed `size`, as other pools do; see `spare_share`


@dataclass(frozen=True, slots=True)
class Task(Stored):
    """One piece of slow work. A task runs at least once, so its worker must be safe to repeat.

    A subclass is a frozen dataclass with a `tag`, and sets `pool` to a `WorkerPool`. It sets `runs_in_shadow = True` if
    its worker writes only to prowbot's database. Shadow mode replaces any other task with what `in_shadow` returns.

    A task that works for a repository names it as `repo`, in a field or a property. A task without `repo` follows the
    `*` entry of the `shadow` option.
    """

    pool: ClassVar[WorkerPool]

    runs_in_shadow: ClassVar[bool] = False

    @property
    def lane(self) -> str:
        """The tasks of one pool and lane run in order, one at a time. By default, each `repo` is a lane."""
        return getattr(self, "repo", "")

    def given_up(self, cause: str) -> Sequence[Effect]:
        """Return the effects to apply when the task becomes a dead letter."""
        return ()

    def in_shadow(self) -> Sequence[Effect]:
        """Return the effects to apply in shadow mode, in place of running the task."""
        return ()

    def queued(self, background: bool = False) -> QueuedTask:
        lane = f"{self.pool.name} {self.lane}".strip()
        return QueuedTask(self.pool.name, lane, to_json(self), background, getattr(self, "repo", ""))


@dataclass(frozen=True, slots=True)
class ItemTask(Task):
    """A task for one issue or pull request. The item gets a `TaskFailed` event if the task is delayed or given up.

    By default, an item's tasks in one pool share a lane.
    """

    ref: ItemRef

    @property
    def repo(self) -> str:
        return self.ref.repo

    @property
    def lane(self) -> str:
        return str(self.ref)


@dataclass(frozen=True, slots=True)
class TaskFailed(Event, tag="engine.task_failed"):
    """A task of this item has failed."""

    task: Tagged[Task]
    cause: str
    given_up: bool  # the task is a dead letter now; otherwise it will be retried
