"""A repository's open items as a list shows them, and what has happened on one."""

from dataclasses import dataclass
from datetime import datetime

from prowbot.model.items import Text


@dataclass(frozen=True, slots=True, kw_only=True)
class ItemSummary:
    """Small enough to keep for each of many thousands."""

    number: int
    is_pull: bool
    is_open: bool
    is_locked: bool
    title: str
    labels: frozenset[str]  # in lower case
    has_milestone: bool
    milestone_is_closed: bool = False
    has_assignee: bool
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class TimelineEntry:
    kind: str  # GitHub's word, such as "commented", "labeled" or "committed"
    actor: str | None  # a commit has none
    at: datetime
    label: str = ""  # in lower case
    text: Text | None = None
