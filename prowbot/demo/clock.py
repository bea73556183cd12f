"""The demo's time."""

from datetime import UTC, datetime, timedelta

from prowbot.model.clock import ManualClock


class RunningClock(ManualClock):
    """Runs at the real pace, and can also be moved."""

    def __init__(self, behind: timedelta) -> None:
        self.ahead = -behind

    def now(self) -> datetime:
        return datetime.now(UTC) + self.ahead

    def advance(self, by: timedelta) -> None:
        self.ahead += by
