"""The base class of both simulators: a loopback server whose requests a test can list, pause and fail."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, Self

from aiohttp import web

from prowbot.model.clock import Clock

GATE_TIMEOUT = 20  # real seconds; it only turns a test that would hang into one that fails


@dataclass
class Call:
    method: str
    route: str  # such as "/repos/{repo}/issues/{number}/labels" or "git push"
    path: str
    status: int | None = None  # None until it is answered
    body: Any = None  # the JSON that was sent
    is_write: bool = False
    query: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Selector:
    """Picks out calls by method and by the end of their route. An empty part matches all."""

    method: str
    route: str

    def matches(self, method: str, route: str) -> bool:
        return self.method in ("", method) and route.endswith(self.route)


@dataclass(kw_only=True)
class Fault:
    selector: Selector
    status: int
    message: str
    headers: dict[str, str]
    takes_effect: bool
    times: float
    seconds: float
    started_at: datetime
    hits: int = 0

    def end(self) -> None:
        self.times = 0

    def is_active(self, now: datetime) -> bool:
        return self.hits < self.times and (now - self.started_at).total_seconds() < self.seconds


class Gate:
    """Holds calls until it is released. From then on it lets every call through."""

    def __init__(self, selector: Selector, after_effect: bool) -> None:
        self.selector = selector
        self.after_effect = after_effect
        self.waiting: list[Call] = []
        self._arrival = asyncio.Condition()
        self._released = asyncio.Event()

    def release(self) -> None:
        self._released.set()

    async def reached(self, count: int = 1) -> None:
        """Return once this many calls are waiting."""
        try:
            async with asyncio.timeout(GATE_TIMEOUT), self._arrival:
                await self._arrival.wait_for(lambda: len(self.waiting) >= count)
        except TimeoutError:
            raise TimeoutError(f"expected {count} calls at the gate, but it holds only {self.waiting}") from None

    async def hold(self, call: Call) -> None:
        if self._released.is_set():
            return
        async with self._arrival:
            self.waiting.append(call)
            self._arrival.notify_all()
        await self._released.wait()


class Traffic:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.calls: list[Call] = []
        self.faults: list[Fault] = []
        self.draw_fault: Callable[[Call], Fault | None] = lambda call: None  # for a call that no fault matches
        self.gates: list[Gate] = []
        self.problems: list[str] = []

    def fault_for(self, call: Call) -> Fault | None:
        for fault in self.faults:
            if fault.selector.matches(call.method, call.route) and fault.is_active(self._clock.now()):
                fault.hits += 1
                return fault
        return self.draw_fault(call)

    async def pass_gates(self, call: Call, *, after_effect: bool) -> None:
        for gate in self.gates:
            if gate.after_effect == after_effect and gate.selector.matches(call.method, call.route):
                await gate.hold(call)


class Server(Protocol):
    front_end: str | None

    def application(self) -> web.Application: ...


class SimulatedService:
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
