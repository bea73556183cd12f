"""What the simulators share: a server on loopback, whose requests a test can list and hold up."""

import socket
from collections.abc import Sequence
from typing import Protocol, Self

from aiohttp import web

from prowbot.model.clock import Clock
from prowbot.simulator.traffic import Call, Gate, Selector, Traffic


class Server(Protocol):
    front_end: str | None

    def application(self) -> web.Application: ...


class StandIn:
    """Serves inside `async with`."""

    _server: Server

    def __init__(self, clock: Clock, routes: Sequence[tuple[str, str]]) -> None:
        self.clock = clock
        self._routes = routes
        self._traffic = Traffic(clock)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    async def __aenter__(self) -> Self:
        self._runner = web.AppRunner(self._server.application(), access_log=None)
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket).start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        for gate in self._traffic.gates:
            gate.release()
        await self._runner.cleanup()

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

    def pause(self, method: str = "", route: str = "", after_effect: bool = False) -> Gate:
        """Hold matching requests before they take effect or, with `after_effect`, before they are answered."""
        gate = Gate(self._selector(method, route), after_effect)
        self._traffic.gates.append(gate)
        return gate

    def _selector(self, method: str, route: str) -> Selector:
        """A mistyped route would match nothing, and the test would pass without its fault."""
        selector = Selector(method, route)
        if not any(selector.matches(*known) for known in self._routes):
            listed = "\n".join(" ".join(known) for known in self._routes)
            raise ValueError(f"no route matches {method} {route}; the routes are:\n{listed}")
        return selector
