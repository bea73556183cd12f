"""A simulated Bugzilla on loopback, either stock or Red Hat's."""

from collections.abc import Iterable
from typing import Any

from aiohttp import web

from prowbot.model.clock import Clock, SystemClock
from prowbot.simulator.bugzilla.server import ROUTES, Server
from prowbot.simulator.bugzilla.store import Bug, Comment, Flavour, Link, Store
from prowbot.simulator.traffic import SimulatedService

__all__ = ["Bug", "BugzillaSimulator", "Comment", "Flavour"]

_PERSON = "erin@example.com"


class BugzillaSimulator(SimulatedService):
    def __init__(self, flavour: Flavour = "redhat", clock: Clock | None = None) -> None:
        super().__init__(clock or SystemClock(), list(ROUTES))
        self._store = Store(flavour, self.clock)
        self._server = Server(self._store, self._traffic)

        self.flavour = flavour
        self.api_key = self._store.api_key

    def _application(self) -> web.Application:
        return self._server.application()

    @property
    def settings(self) -> dict[str, str]:
        """The fields of `Settings` that connect the bot to this Bugzilla."""
        auth = "both" if self._store.is_red_hat else "query"
        return {"bugzilla_url": self.url, "bugzilla_api_key": self.api_key, "bugzilla_auth": auth}

    @property
    def bugs(self) -> list[Bug]:
        return list(self._store.bugs.values())

    def file(self, description: str = "It fails.", **fields: Any) -> Bug:
        """File a bug as a person. The fields are those of `edit`."""
        bug = self._store.new_bug()
        self.comment(bug, description)
        self.edit(bug, **fields)
        return bug

    def edit(self, bug: Bug, **fields: Any) -> None:
        """Set any field of `Bug`. `depends_on` and `blocks` take bugs or numbers, and `links` paths or URLs."""
        if "depends_on" in fields or "blocks" in fields:
            depends_on, blocks = fields.pop("depends_on", bug.depends_on), fields.pop("blocks", bug.blocks)
            self._store.relate(bug, _numbers(depends_on), _numbers(blocks))
        if "links" in fields:
            bug.addresses = [Link.of(address) for address in fields.pop("links")]
        for name, value in fields.items():
            setattr(bug, name, value)
        if bug.is_open and "resolution" not in fields:
            bug.resolution = ""

    def comment(self, bug: Bug, text: str, private: bool = False) -> None:
        self._store.comment(bug, text, private, _PERSON)

    def forbid(self, group: str) -> None:
        """Hide this group's bugs from the bot's key. It sees those of every other group."""
        self._store.forbidden_groups.add(group)

    def forbid_private_comments(self) -> None:
        """Stop the bot's key from reading and writing private comments."""
        self._store.is_insider = False

    def ignore_when_filing(self, *fields: str) -> None:
        """Silently drop these fields from new bugs, as Bugzilla does with fields that an account may not set."""
        self._store.ignored_when_filing.update(fields)


def _numbers(bugs: Iterable[Bug | int]) -> list[int]:
    return [bug.id if isinstance(bug, Bug) else bug for bug in bugs]
