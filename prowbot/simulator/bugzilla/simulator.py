"""The stand-in Bugzilla as a test or the demo sees it: one object to set it up, disturb it and look inside."""

import math
import socket
from collections.abc import Iterable, Mapping
from typing import Any, Self

from aiohttp import web

from prowbot.model.clock import Clock, SystemClock
from prowbot.simulator.bugzilla.records import Bug, Flavour, Link
from prowbot.simulator.bugzilla.routes import ROUTES
from prowbot.simulator.bugzilla.server import BugzillaFault, Server
from prowbot.simulator.bugzilla.store import Store
from prowbot.simulator.traffic import Call, Fault, Gate, Selector, Traffic

_PERSON = "erin@example.com"


class BugzillaSimulator:
    """Serves on loopback inside `async with`."""

    def __init__(self, flavour: Flavour = "redhat", clock: Clock | None = None) -> None:
        self._clock = clock or SystemClock()
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._store = Store(flavour, self._clock)
        self._traffic = Traffic(self._clock)
        self._server = Server(self._store, self._traffic)
        self._runner = web.AppRunner(self._server.application(), access_log=None)

        self.flavour = flavour
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.api_key = self._store.api_key

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket).start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        for gate in self._traffic.gates:
            gate.release()
        await self._runner.cleanup()

    @property
    def settings(self) -> dict[str, str]:
        """The fields of `Settings` that connect the bot to it."""
        auth = "both" if self._store.is_red_hat else "query"
        return {"bugzilla_url": self.url, "bugzilla_api_key": self.api_key, "bugzilla_auth": auth}

    @property
    def bugs(self) -> list[Bug]:
        """Every bug, oldest first."""
        return list(self._store.bugs.values())

    @property
    def calls(self) -> list[Call]:
        """Every request, in order of arrival."""
        return self._traffic.calls

    @property
    def problems(self) -> list[str]:
        """Requests for routes that the simulator lacks, and its own crashes. Any of these should fail a test."""
        return self._traffic.problems

    def send_browsers_to(self, url: str) -> None:
        """It has no pages of its own. Redirect a request for one to the same path below this address."""
        self._server.front_end = url

    def file(self, description: str = "It fails.", **fields: Any) -> Bug:
        """A new bug, filed by a person. The fields are those of `edit`."""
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
        """Let the bot's key neither read nor write them."""
        self._store.is_insider = False

    def ignore_when_filing(self, *fields: str) -> None:
        """Drop these fields from new bugs without a word, as Bugzilla does with those that an account may not set."""
        self._store.ignored_when_filing.update(fields)

    def fail(
        self,
        status: int,
        method: str = "",
        route: str = "",
        times: float = math.inf,
        html: bool = False,
        takes_effect: bool = False,
        code: int = 32000,
        message: str = "Something went wrong",
        headers: Mapping[str, str] | None = None,
    ) -> Fault:
        """Answer matching requests with an error. With `takes_effect`, the work is done and only its answer lost."""
        fault = BugzillaFault(
            selector=_selector(method, route),
            status=status,
            code=code,
            message=message,
            html=html,
            headers=dict(headers or {}),
            takes_effect=takes_effect,
            times=times,
            seconds=math.inf,
            started_at=self._clock.now(),
        )
        self._traffic.faults.append(fault)
        return fault

    def pause(self, method: str = "", route: str = "", after_effect: bool = False) -> Gate:
        """Hold matching requests before they take effect or, with `after_effect`, before they are answered."""
        gate = Gate(_selector(method, route), after_effect)
        self._traffic.gates.append(gate)
        return gate


def _numbers(bugs: Iterable[Bug | int]) -> list[int]:
    return [bug.id if isinstance(bug, Bug) else bug for bug in bugs]


def _selector(method: str, route: str) -> Selector:
    """A mistyped route would match nothing, and the test would pass without its fault."""
    selector = Selector(method, route)
    if not any(selector.matches(*known) for known in ROUTES):
        raise ValueError(f"no route matches {method} {route}; the routes are: {', '.join(map(' '.join, ROUTES))}")
    return selector
