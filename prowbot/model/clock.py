"""The time, injected so that tests and the demo can move it."""

from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Protocol

from prowbot.model.errors import NotYet

READ_LAG = timedelta(seconds=10)


class Clock(Protocol):
    def now(self) -> datetime:
        """The current time, in UTC."""


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)


class ManualClock:
    """Stands still until it is moved."""

    def __init__(self, start: datetime = datetime(2030, 1, 7, 9, tzinfo=UTC)) -> None:
        self._now = start

    def now(self) -> datetime:
        return self._now

    def advance(self, by: timedelta) -> None:
        self._now += by


def is_recent(at: datetime, now: datetime) -> bool:
    """Say whether a read that is made now may lack a change that was made at this time."""
    return abs(now - at) < READ_LAG


def wait_if_recent(at: datetime, now: datetime, missing: str) -> None:
    """Have the work tried again if a read lacks something only because it may be behind."""
    if is_recent(at, now):
        raise NotYet(f"GitHub does not show {missing} yet", HTTPStatus.NOT_FOUND)
