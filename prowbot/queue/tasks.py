"""What the queue holds, and what a handler gives back."""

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

# A task that was running when two processes in a row died is a suspect. Suspects run one at a time, and each such trial
# is counted before it begins, so a further crash counts only against the task that caused it.
SUSPECT_CRASHES = 2  # crashes
MAX_CRASHES = SUSPECT_CRASHES + 3

CRASH_CAUSE = "the process died each time that it ran this task, perhaps for lack of memory"


@dataclass(frozen=True, slots=True)
class QueuedTask:
    pool: str
    lane: str  # a lane belongs to one pool
    payload: str
    background: bool = False  # runs after other due work, on a share of GitHub's budget
    tenant: str = ""  # the repository that it is for, so that one's flood holds up no other
    delivery: str | None = None  # the webhook that led to it; by default, that of the task which queues it


@dataclass(frozen=True, slots=True)
class ClaimedTask:
    """A task that we hold the lease on."""

    id: int
    pool: str
    lane: str
    payload: str
    background: bool
    claims: int  # the fencing token; above 1, an earlier attempt may have got anywhere
    failures: int
    error: str | None = None  # why the last attempt failed
    tenant: str = ""
    delivery: str | None = None
    created_at: datetime | None = None
    crashes: int = 0  # see SUSPECT
    repo_id: int | None = None  # of the repository that had the tenant's name when the task was claimed


@dataclass(frozen=True, slots=True)
class Timer:
    """Setting a timer replaces any other of its name, except that a periodic one keeps its next time."""

    name: str
    due: datetime
    task: QueuedTask
    every: timedelta | None = None


@dataclass(frozen=True, slots=True)
class DeadLetter:
    task: QueuedTask
    error: str


@dataclass(frozen=True, slots=True)
class ConditionalTask:
    """A choice between two tasks that is made while the lane is locked, so that nothing joins the lane meanwhile."""

    take: Callable[[Connection, datetime], bool]
    then: QueuedTask
    otherwise: QueuedTask


@dataclass(frozen=True, slots=True)
class Outcome:
    """All of this commits together with the end of the task, or none of it does."""

    record: Callable[[Connection], object] | None = None
    tasks: Sequence[QueuedTask] = ()
    timers: Sequence[Timer] = ()
    dead_letters: Sequence[DeadLetter] = ()
    conditional: ConditionalTask | None = None
    if_renamed: Callable[[str], "Outcome"] | None = None  # takes the tenant's new name; by default the task runs again

    @property
    def possible_tasks(self) -> list[QueuedTask]:
        return [*self.tasks, *((self.conditional.then, self.conditional.otherwise) if self.conditional else ())]


@dataclass(frozen=True, slots=True)
class Failure:
    """What an error means for the work that met it."""

    error: Exception
    failures: int
    retry_at: datetime | None  # None to give up

    @property
    def is_surprise(self) -> bool:
        return not isinstance(self.error, Unavailable | Refused | Unreadable)

    @property
    def cause(self) -> str:
        """Without NUL and lone surrogates: a cause that the database refused would block its lane for ever."""
        cause = f"{type(self.error).__name__}: {self.error}" if self.is_surprise else str(self.error)
        return cause.encode(errors="replace").decode().replace("\0", "?")

    @property
    def public_cause(self) -> str:
        """A fault of our own may quote anything, so its message is for the operator alone."""
        return f"internal error ({type(self.error).__name__})" if self.is_surprise else self.cause

    def log(self) -> None:
        trace = self.error if self.is_surprise else None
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
    """Say whether work that has failed so often before gets another attempt after this error."""
    limit = MAX_FAILURES_WHILE_LAGGING if isinstance(error, NotYet) else MAX_FAILURES
    return not isinstance(error, Unreadable) and failures + 1 < limit


def raise_if_temporary(refusal: Refused, task: ClaimedTask) -> None:
    """Raise a refusal that may pass, so that the queue retries. The task's last attempt takes it as final."""
    if isinstance(refusal, NotYet) and _will_retry(refusal, task.failures):
        raise refusal
