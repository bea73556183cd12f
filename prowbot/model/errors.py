"""The two ways in which an outside system lets us down: for now, or for good."""

from datetime import datetime

GONE = (301, 404, 410)  # the statuses of an issue that was transferred or deleted


class Unavailable(Exception):
    """An outage or a rate limit. The work is delayed, never dropped."""

    def __init__(self, reason: str, until: datetime | None = None) -> None:
        super().__init__(reason)
        self.until = until


class Refused(Exception):
    """A definite no. Asking again in the same way would get the same answer."""

    def __init__(self, reason: str, status: int) -> None:
        super().__init__(reason)
        self.status = status


class Unreadable(Exception):
    """Data that lacks the shape that its sender promises."""
