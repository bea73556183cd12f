"""One request to the dashboard: who makes it, what they may see, and what they ask for."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from aiohttp import web
from sqlalchemy import ColumnElement, Connection, Row, Select, SQLColumnExpression, true

from prowbot.config import Config
from prowbot.dashboard.paging import MAX_PAGE, PAGE_SIZE, Listing
from prowbot.engine.runtime import Runtime
from prowbot.engine.services import Services
from prowbot.model.items import ItemRef

if TYPE_CHECKING:
    from prowbot.dashboard.pages import Pages

T = TypeVar("T")

MAX_PARAMETER = 300
REPO = r"{org:[\w.-]+}/{name:[\w.-]+}"
ITEM = REPO + r"/{number:[0-9]{1,10}}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Viewer:
    login: str | None = None  # on GitHub
    account_id: int | None = None
    is_login_stale: bool = False  # GitHub has not confirmed lately that the account still has this login
    is_operator: bool = False  # came by the terminal's link, and so could read the database anyway
    is_admin: bool = False
    csrf: str = ""
    repos: frozenset[str] = frozenset()  # those that they may see, of the ones that we have heard from

    @property
    def is_signed_in(self) -> bool:
        return self.is_operator or self.login is not None

    @property
    def name(self) -> str:
        """For the audit log. No login has a space in it."""
        return self.login or ("the operator" if self.is_operator else "a visitor")


@dataclass(frozen=True, slots=True)
class PageRequest:
    http: web.Request
    viewer: Viewer
    services: Services
    runtime: Runtime
    all_pages: Sequence["Pages"]
    form: Mapping[str, str] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return self.services.config

    @property
    def now(self) -> datetime:
        return self.services.clock.now()

    async def query(self, read: Callable[[Connection], T]) -> T:
        return await self.services.database.read(read)

    def visible(self, repo: SQLColumnExpression[str]) -> ColumnElement[bool]:
        """Every query across repositories needs this condition. Admins also see rows that belong to none."""
        if self.viewer.is_operator:
            return true()
        names = [*self.viewer.repos, *([""] if self.viewer.is_admin else [])]
        return repo.concat("").in_(names)  # as an expression, so that an index for the order is chosen instead

    def may_see(self, repo: str) -> bool:
        return self.viewer.is_operator or repo in self.viewer.repos or (not repo and self.viewer.is_admin)

    def require(self, repo: str) -> str:
        """The name as GitHub spells it. A hidden repository gets the same answer as one that does not exist."""
        found = next((name for name in self.viewer.repos if name.lower() == repo.lower()), repo)
        if not self.may_see(found):
            raise self.not_found()
        return found

    def not_found(self) -> web.HTTPNotFound:
        hint = "" if self.viewer.is_signed_in else " If it is private, sign in."
        return web.HTTPNotFound(text=f"There is no such thing here, or you may not see it.{hint}")

    @property
    def repo(self) -> str:
        """The one in a path that has `REPO` or `ITEM`."""
        return self.require("{org}/{name}".format_map(self.http.match_info))

    @property
    def ref(self) -> ItemRef:
        """The one in a path that has `ITEM`."""
        return ItemRef(self.repo, int(self.http.match_info["number"]))

    def text(self, name: str) -> str:
        """A parameter of the URL or of the form, or ""."""
        value = self.form.get(name, self.http.query.get(name, "")).strip()
        if len(value) > MAX_PARAMETER or not value.isprintable():
            raise web.HTTPBadRequest(text=f"“{name}” must be one line of at most {MAX_PARAMETER} characters.")
        return value

    def choice(self, name: str, choices: Collection[str], default: str = "") -> str:
        value = self.text(name)
        if value and value not in choices:
            raise web.HTTPBadRequest(text=f"“{name}” must be one of: {', '.join(choices)}.")
        return value or default

    def number(self, name: str, default: int = 0, most: int = 2**62) -> int:
        value = self.text(name)
        if value and not (value.isascii() and value.isdigit() and int(value) <= most):
            raise web.HTTPBadRequest(text=f"“{name}” must be a whole number up to {most:,}.")
        return int(value) if value else default

    def repo_filter(self) -> str:
        """The parameter `repo` as GitHub spells it, or ""."""
        return self.require(repo) if (repo := self.text("repo")) else ""

    def link(self, **changes: object) -> str:
        """This page with other parameters, from its first page. None or "" takes one away."""
        query = {**self.http.query, "page": None, "before": None, **changes}
        return str(self.http.rel_url.with_query({key: str(value) for key, value in query.items() if value}))

    async def listing(self, query: Select[*tuple[Any, ...]], make: Callable[[Row[*tuple[Any, ...]]], T]) -> Listing[T]:
        """The page of an ordered query that the parameter `page` names."""
        page = max(self.number("page", 1, MAX_PAGE), 1)
        window = query.limit(PAGE_SIZE + 1).offset((page - 1) * PAGE_SIZE)
        rows = await self.query(lambda connection: connection.execute(window).all())
        return Listing(
            [make(row) for row in rows[:PAGE_SIZE]],
            previous=self.link(page=page - 1) if page > 1 else None,
            next=self.link(page=page + 1) if len(rows) > PAGE_SIZE and page < MAX_PAGE else None,
        )
