"""The simulated Bugzilla's bugs, and its rules for filing and changing them. A refused request changes nothing."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from prowbot.model.clock import Clock

Flavour = Literal["stock", "redhat"]
Json = dict[str, Any]

NO_RELEASE = "---"

# Each real installation names its own statuses. Both flavours share these, so that one test covers both.
CLOSED_STATUSES = ("RESOLVED", "CLOSED")
STATUSES = (
    *("UNCONFIRMED", "CONFIRMED", "IN_PROGRESS"),
    *("NEW", "ASSIGNED", "POST", "MODIFIED", "ON_DEV", "ON_QA", "VERIFIED", "RELEASE_PENDING"),
    *CLOSED_STATUSES,
)

# The fields whose name and format are the same in both flavours.
TEXT_FIELDS = ("summary", "severity", "priority", "product", "op_sys", "platform", "whiteboard", "assigned_to")
LIST_FIELDS = ("alias", "cc", "keywords", "groups", "flags")

BOT = "bot@example.com"
_FIRST_ID = 2_000_101

_COMMENT_LIMIT = 65_535
_RED_HAT_ONLY = ("target_release", "sub_components")


class BugzillaError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def status(self) -> int:
        if self.code in (51, 101, 32614):
            return 404
        return 401 if self.code in (102, 113, 115, 410) else 400


@dataclass(frozen=True, slots=True)
class Comment:
    text: str
    is_private: bool
    creator: str
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Link:
    site: str  # such as "https://github.com/"
    path: str

    @classmethod
    def of(cls, address: str) -> "Link":
        """Parse a URL, or a path on github.com."""
        match = re.fullmatch(r"(https?://[^/]+/)(.*)", address)
        return cls(match[1], match[2]) if match else cls("https://github.com/", address)

    def __str__(self) -> str:
        return self.site + self.path


@dataclass(eq=False, slots=True, kw_only=True)
class Bug:
    id: int
    summary: str = "Something is broken"
    status: str = "NEW"
    resolution: str = ""
    target_release: str = ""  # the milestone, in stock Bugzilla
    severity: str = "medium"
    priority: str = "unspecified"
    product: str = "Widgets"
    component: str = "core"
    sub_component: str = ""
    version: str = "unspecified"
    op_sys: str = "All"
    platform: str = "All"
    whiteboard: str = ""
    assigned_to: str = "nobody@example.com"
    qa_email: str = ""
    alias: list[str] = field(default_factory=list)
    cc: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    flags: list[Json] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    depends_on: list[int] = field(default_factory=list)
    blocks: list[int] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)  # the first is the description
    addresses: list[Link] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return self.status not in CLOSED_STATUSES

    @property
    def links(self) -> list[str]:
        """The paths of the linked addresses, such as "org/repo/pull/12"."""
        return [link.path for link in self.addresses]


class Store:
    def __init__(self, flavour: Flavour, clock: Clock) -> None:
        self.is_red_hat = flavour == "redhat"
        self.api_key = secrets.token_hex(20)
        self.bugs: dict[int, Bug] = {}
        self.forbidden_groups: set[str] = set()
        self.is_insider = True
        self.ignored_when_filing: set[str] = set()
        self._clock = clock

    def new_bug(self) -> Bug:
        bug = Bug(id=_FIRST_ID + len(self.bugs))
        self.bugs[bug.id] = bug
        return bug

    def is_visible(self, bug: Bug, signed_in: bool) -> bool:
        return self.forbidden_groups.isdisjoint(bug.groups) if signed_in else not bug.groups

    def find(self, key: object, signed_in: bool) -> Bug:
        bug = self.bugs.get(int(str(key))) if str(key).isdecimal() else None
        if bug is None:
            raise BugzillaError(101, f"Bug #{key} does not exist.")
        if not self.is_visible(bug, signed_in):
            advice = "" if signed_in else " To see this bug, you must first log in."
            raise BugzillaError(102, f"You are not authorized to access bug #{key}.{advice}")
        return bug

    def comment(self, bug: Bug, text: str, is_private: bool, creator: str = BOT) -> None:
        bug.comments.append(Comment(text.rstrip(), is_private, creator, self._clock.now()))

    def relate(self, bug: Bug, depends_on: Iterable[int], blocks: Iterable[int]) -> None:
        """Replace both lists, on both ends of each dependency."""
        blocked = set(blocks)
        graph = {other.id: set(other.depends_on) - {bug.id} for other in self.bugs.values()}
        graph[bug.id] = set(depends_on)
        if unknown := (graph[bug.id] | blocked) - set(self.bugs):
            raise BugzillaError(101, f"Bug #{min(unknown)} does not exist.")
        for other in blocked:
            graph[other].add(bug.id)

        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            raise BugzillaError(116, "This change would create a circular dependency.") from None

        for each in self.bugs.values():
            each.depends_on, each.blocks = sorted(graph[each.id]), []
        for dependent, dependencies in graph.items():
            for dependency in dependencies:
                self.bugs[dependency].blocks.append(dependent)


def create(store: Store, given: Json) -> Bug:
    fields = {name: value for name, value in given.items() if name not in store.ignored_when_filing}
    description, is_private = fields.get("description", ""), bool(fields.get("comment_is_private"))
    _check_filing(store, fields)
    _check_comment(store, description, is_private)

    bug = store.new_bug()
    try:
        _relate(store, bug, fields.get("depends_on", []), fields.get("blocks", []))
    except BugzillaError:
        del store.bugs[bug.id]
        raise

    _set_fields(store, bug, fields)
    for name in LIST_FIELDS:
        setattr(bug, name, list(fields.get(name, [])))
    store.comment(bug, description, is_private)
    return bug


def update(store: Store, bug: Bug, changes: Json) -> None:
    status, resolution = _next_state(bug, changes)
    if comment := changes.get("comment"):
        _check_comment(store, comment["body"], comment.get("is_private", False))
    for url in changes.get("see_also", {}).get("add", []):
        if "/pull/" in url and not url.startswith("https://github.com/"):
            raise BugzillaError(112, f"{url} is not a valid URL to a bug.")
    if "depends_on" in changes or "blocks" in changes:
        depends_on = _edited(bug.depends_on, changes.get("depends_on", {}))
        _relate(store, bug, depends_on, _edited(bug.blocks, changes.get("blocks", {})))

    bug.status, bug.resolution = status, resolution
    _set_fields(store, bug, changes)
    if comment:
        store.comment(bug, comment["body"], comment.get("is_private", False))
    if "see_also" in changes and not store.is_red_hat:
        addresses = dict.fromkeys([*map(str, bug.addresses), *changes["see_also"].get("add", [])])
        bug.addresses = [Link.of(url) for url in addresses if url not in changes["see_also"].get("remove", [])]


def _check_filing(store: Store, fields: Json) -> None:
    for name in ("product", "component", "summary", "version"):
        if not fields.get(name):
            raise BugzillaError(50, f"You must provide a {name}.")
        if not store.is_red_hat and not isinstance(fields[name], str):
            raise BugzillaError(51, f"There is no such {name}.")
    for name in _RED_HAT_ONLY:
        if name in fields and not store.is_red_hat:
            raise BugzillaError(53, f"{name} is not a valid parameter.")
    if any(alias in bug.alias for alias in fields.get("alias", []) for bug in store.bugs.values()):
        raise BugzillaError(103, "Another bug has already taken that alias.")


def _check_comment(store: Store, text: str, is_private: bool) -> None:
    if is_private and not store.is_insider:
        raise BugzillaError(113, "You are not allowed to mark comments as private.")
    if len(text.encode()) > _COMMENT_LIMIT:
        raise BugzillaError(114, "The comment is too long.")


def _next_state(bug: Bug, changes: Json) -> tuple[str, str]:
    status = changes.get("status", bug.status)
    if status != bug.status and status not in STATUSES:
        raise BugzillaError(51, f"There is no status named '{status}'.")
    if status not in CLOSED_STATUSES:
        if changes.get("resolution"):
            raise BugzillaError(122, "You cannot set a resolution for open bugs.")
        return status, ""

    resolution = changes.get("resolution", bug.resolution)
    if not resolution and status != bug.status:
        raise BugzillaError(121, f"A valid resolution is required to mark bugs as {status}.")
    return status, resolution


def _relate(store: Store, bug: Bug, depends_on: Iterable[int], blocks: Iterable[int]) -> None:
    for added in {*depends_on, *blocks} - {*bug.depends_on, *bug.blocks}:
        store.find(added, signed_in=True)
    store.relate(bug, depends_on, blocks)


def _edited(bugs: list[int], edit: Json) -> set[int]:
    return {*edit.get("set", bugs), *edit.get("add", [])} - set(edit.get("remove", []))


def _set_fields(store: Store, bug: Bug, fields: Json) -> None:
    names = {name: name for name in (*TEXT_FIELDS, "component", "version")}
    names["qa_contact"] = "qa_email"
    names["target_release" if store.is_red_hat else "target_milestone"] = "target_release"
    for name in names.keys() & fields.keys():
        value = fields[name][0] if isinstance(fields[name], list) else fields[name]
        setattr(bug, names[name], "" if value == NO_RELEASE else value)

    if parts := fields.get("sub_components"):
        bug.sub_component = parts[bug.component][0]
