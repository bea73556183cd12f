"""The queue's tasks and timers, the outcome of running a task, and when a failed task is retried."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from prowbot.model.errors import NotYet, Refused, Unavailable, Unreadable

log = structlog.get_logger()

MAX_FAILURES = 5
MAX_FAILURES_WHILE_LAGGING = 12  # the waits between them add up to five minutes
FIRST_WAIT = timedelta(milliseconds=500)
LONGEST_WAIT = timedelta(minutes=1)

# A task is a suspect if two processes in a row died while running it. Suspects run one at a time, and each attempt is
# counted as a crash before it begins, so a further crash counts only against the task that caused it.
SUSPECT_CRASHES = 2
MAX_CRASHES = SUSPECT_CRASHES + 3

CRASH_CAUSE = "the process died each time that it ran this task, perhaps for lack of memory"


@dataclass(frozen=True, slots=True)
class QueuedTask:
    pool: str
    lane: str  # a lane belongs to one pool
    payload: str
    background: bool = False  # runs after other due work, on a share of GitHub's budget
    tenant: str = ""  # the task's repository; pools are shared fairly between tenants
    delivery: str | None = None  # the id of the webhook behind the task; inherited from the task that queues it


@dataclass(frozen=True, slots=True)
class ClaimedTask:
    """A task on which this process holds the lease."""

    id: int
    pool: str
    lane: str
    payload: str
    background: bool
    claims: int  # counts claims, and is the fencing token; above 1, part of the work may be done already
    failures: int
    error: str | None = None  # why the last attempt failed
    tenant: str = ""
    delivery: str | None = None
    created_at: datetime | None = None
    crashes: int = 0  # see SUSPECT_CRASHES
    repo_id: int | None = None  # the repository that had the tenant's name when the task was claimed


@dataclass(frozen=True, slots=True)
class Timer:
    """A task to queue later. A timer replaces one of the same name, but a periodic timer keeps the old due time."""

    name: str
    due: datetime
    task: QueuedTask
    every: timedelta | None = None


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """A task that was given up. It is kept until someone retries or discards it."""

    task: QueuedTask
    error: str


@dataclass(frozen=True, slots=True)
class ConditionalTask:
    """Queues `then` if `take` returns True, or else `otherwise`. The lane is locked while `take` runs."""

    take: Callable[[Connection, datetime], bool]
    then: QueuedTask
    otherwise: QueuedTask


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of a task. All of it commits together with the end of the task, or none of it does."""

    record: Callable[[Connection], object] | None = None
    tasks: Sequence[QueuedTask] = ()
    timers: Sequence[Timer] = ()
    dead_letters: Sequence[DeadLetter] = ()
    conditional: ConditionalTask | None = None
    # Returns the outcome for the repository's new name; without it, the task runs again after a rename.
    if_renamed: Callable[[str], "Outcome"] | None = None

    @property
    def possible_tasks(self) -> list[QueuedTask]:
        return [*self.tasks, *((self.conditional.then, self.conditional.otherwise) if self.conditional else ())]


@dataclass(frozen=True, slots=True)
class Failure:
    """An error, and when to retry the work that raised it."""

    error: Exception
    failures: int
    retry_at: datetime | None  # None to give up

    @property
    def is_internal(self) -> bool:
        """Whether the error is a fault in the bot, and not an answer from outside."""
        return not isinstance(self.error, Unavailable | Refused | Unreadable)

    @property
    def cause(self) -> str:
        """The message without NUL and lone surrogates, which the database would refuse, blocking the lane for ever."""
        cause = f"{type(self.error).__name__}: {self.error}" if self.is_internal else str(self.error)
        return cause.encode(errors="replace").decode().replace("\0", "?")

    @property
    def public_cause(self) -> str:
        """The message for a public comment. An internal error's text may hold secrets, so only its type is shown."""
        return f"internal error ({type(self.error).__name__})" if self.is_internal else self.cause

    def log(self) -> None:
        trace = self.error if self.is_internal else None
        if self.retry_at:
            log.warning("will retry", cause=self.cause, at=self.retry_at.isoformat(), exc_info=trace)
        else:
            log.error("gave up; kept as a dead letter", cause=self.cause, exc_info=trace)

    @classmethod
    def after(cls, error: Exception, *, attempts: int, failures: int, now: datetime) -> "Failure":
        backoff = now + min(FIRST_WAIT * 2 ** min(attempts - 1, 10), LONGEST_WAIT)
        if isinstance(error, Unavailable):
            return cls(error, failures, max(error.until, now + FIRST_WAIT) if error.until else backoff)
        return cls(error, failures + 1, backoff if _will_retry(error, failures) else None)


def _will_retry(error: Exception, failures: int) -> bool:
    """Return whether to retry after this error, given the number of earlier failures."""
    limit = MAX_FAILURES_WHILE_LAGGING if isinstance(error, NotYet) else MAX_FAILURES
    return not isinstance(error, Unreadable) and failures + 1 < limit


def raise_if_temporary(refusal: Refused, task: ClaimedTask) -> None:
    """Raise a `NotYet` so that the queue retries. On the last attempt, return, so that the caller reports it."""
    if isinstance(refusal, NotYet) and _will_retry(refusal, task.failures):
        raise refusal
