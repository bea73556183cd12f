"""A feature's part of the dashboard. Each route says who may use it, and the frame holds it to that."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypeVar

from aiohttp import web
from sqlalchemy import Connection

from prowbot.config import Config
from prowbot.dashboard.request import PageRequest
from prowbot.model.items import Item, ItemRef
from prowbot.queue import QueuedTask

NOWHERE = ItemRef("", 0)  # for an audit row that concerns no repository; only admins see those


class Access(StrEnum):
    ANYONE = "anyone"  # and the handler shows only the repositories that the visitor may see
    SIGNED_IN = "signed in"
    ADMIN = "admin"


@dataclass(frozen=True, slots=True)
class Nav:
    label: str
    icon: str  # a symbol in static/icons.svg
    group: Literal["Work", "Operate", "Reference"]
    order: int
    when: Callable[[Config], bool] = field(default=lambda config: True)  # whether the menu shows it


class View:
    """A template beside the site's module, with its values."""

    def __init__(self, template: str, /, **values: object) -> None:
        self.template = template
        self.values = values


@dataclass(frozen=True, slots=True)
class ActionResult:
    """What an action amounts to. Its audit row, its changes and its tasks commit together."""

    subject: str  # for the audit log, such as "retry dead letter 7"
    message: str  # for the visitor
    ref: ItemRef = NOWHERE
    record: Callable[[Connection], object] | None = None  # may raise an HTTP error, and then nothing is changed
    tasks: Sequence[QueuedTask] = ()
    then: str | None = None  # where to go next; by default, back to the form's page


@dataclass(frozen=True, slots=True)
class Alert:
    """A line under "Needs attention" on the overview."""

    text: str
    link: str
    tone: Literal["bad", "warn", "info"] = "warn"


Answer = View | ActionResult | web.StreamResponse | Mapping[str, Any]
Handler = Callable[[PageRequest], Awaitable[Answer]]
Panel = Callable[[PageRequest, Item], Awaitable[View | None]]
AlertSource = Callable[[PageRequest], Awaitable[Sequence[Alert]]]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True, slots=True)
class Route:
    method: Literal["GET", "POST"]
    path: str
    access: Access
    handle: Handler
    nav: Nav | None = None


class Pages:
    def __init__(self, package: str | None, banner: str = "") -> None:
        """`package` holds the templates. A banner stands on every page of the server."""
        assert package
        self.package = package
        self.banner = banner
        self.routes: list[Route] = []
        self.panels: list[tuple[int, Panel]] = []
        self.alert_sources: list[AlertSource] = []

    def page(self, path: str, access: Access, nav: Nav | None = None) -> Callable[[H], H]:
        """The handler returns a View, a response of its own or, below `/api/`, a mapping to send as JSON."""
        return self._adding("GET", path, access, nav)

    def action(self, path: str, access: Access = Access.ADMIN) -> Callable[[H], H]:
        """A POST, which needs the visitor's CSRF token. The handler changes nothing itself, and returns Done."""
        return self._adding("POST", path, access)

    def panel(self, order: int) -> Callable[[Panel], Panel]:
        """A part of a pull request's page, or None where the feature has nothing to say."""

        def register(panel: Panel) -> Panel:
            self.panels.append((order, panel))
            return panel

        return register

    def alert_source(self, alerts: AlertSource) -> AlertSource:
        self.alert_sources.append(alerts)
        return alerts

    def _adding(
        self, method: Literal["GET", "POST"], path: str, access: Access, nav: Nav | None = None
    ) -> Callable[[H], H]:
        def register(handle: H) -> H:
            self.routes.append(Route(method, path, access, handle, nav))
            return handle

        return register
