"""Bug trackers behind one interface. Bugzilla is the one adapter."""

from collections.abc import Collection
from typing import Protocol

from prowbot.model.bugs import Bug, BugState, NoBug
from prowbot.model.items import ItemRef


class Tracker(Protocol):
    """Every write is safe to repeat. An outage or a bad key raises Unavailable, and a definite no raises Refused."""

    def url(self, bug: str) -> str:
        """The bug's page."""

    async def bug(self, bug: str) -> Bug | NoBug:
        """One bug, or exactly why there is none."""

    async def bugs(self, bugs: Collection[str]) -> dict[str, Bug | NoBug]:
        """Any number of bugs, in few requests. `pulls` is left empty."""

    async def move(self, bug: Bug, state: BugState, private_note: str | None = None) -> None:
        """Changes its state."""

    async def link(self, bug: Bug, pull: ItemRef) -> None:
        """Links it to a pull request."""

    async def unlink(self, bug: Bug, pull: ItemRef) -> None:
        """Removes that link."""

    async def clone(self, bug: Bug, target_release: str) -> Bug:
        """Its clone for that release: the one that exists, even if half made, or else a new one."""

    async def close(self) -> None:
        """Ends its connections."""
