"""What the stand-in Bugzilla stores. A test reads these records directly, so they are always current."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Flavour = Literal["stock", "redhat"]
Json = dict[str, Any]

NO_RELEASE = "---"

# Each installation names its own statuses. Both flavours get the same ones here, so that one test serves both.
CLOSED_STATUSES = ("RESOLVED", "CLOSED")
STATUSES = (
    *("UNCONFIRMED", "CONFIRMED", "IN_PROGRESS"),
    *("NEW", "ASSIGNED", "POST", "MODIFIED", "ON_DEV", "ON_QA", "VERIFIED", "RELEASE_PENDING"),
    *CLOSED_STATUSES,
)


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
        """From a URL, or from a path on github.com."""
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
        """Such as "org/repo/pull/12"."""
        return [link.path for link in self.addresses]
