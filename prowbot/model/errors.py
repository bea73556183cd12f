"""The ways in which an outside system lets us down: for now, or for good."""

from datetime import datetime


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


class Gone(Refused):
    """The thing is not at this address: it never was, it was deleted, or we may not see it."""


class Moved(Gone):
    """The thing is at another address, as a transferred issue is. The request was not repeated there."""

    def __init__(self, reason: str, status: int, location: str) -> None:
        super().__init__(reason, status)
        self.location = location  # a path below the API's root


class Forbidden(Refused):
    """Our credentials may not do this."""


class Invalid(Refused):
    """Something in the request is not acceptable, such as one of several names."""


class NotYet(Refused):
    """GitHub has yet to catch up with a change. The work is retried for a few minutes, and then it is a refusal."""


class LostRace(Refused):
    """A branch moved while we were merging."""


class StatusLimit(Refused):
    """The commit takes no more statuses of this context, so the last one stays for good."""


class DiffTooSlow(Refused):
    """GitHub gave up working out a diff. Git can still do it."""


class Unreadable(Exception):
    """Data that lacks the shape that its sender promises."""


class BrokenPlugin(Exception):
    """An installed plugin cannot be used. The message names its package."""
