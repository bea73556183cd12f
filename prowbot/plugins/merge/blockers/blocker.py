"""One reason why a pull request cannot merge, with what clears it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Kind(StrEnum):
    """In the order in which they are shown."""

    STUCK = "stuck"
    PARKED = "parked"
    QUERY = "query"
    HOLD = "hold"
    DRAFT = "draft"
    CONFLICT = "conflict"
    BUG = "bug"
    LABEL = "label"
    LGTM = "lgtm"
    APPROVAL = "approval"
    CHANGES = "changes"
    FAILING = "failing"
    HALTED = "halted"
    GITHUB = "github"  # GitHub's own merge queue, or a stack
    CHECKING = "checking"  # for another system, or for a person to start a job
    OWED = "owed"  # a job that the merge queue starts by itself
    RUNNING = "running"
    SHARED = "shared"  # another pull request with the same head keeps a status from passing

    @property
    def caption(self) -> str:
        return _CAPTIONS[self]

    @property
    def is_fault(self) -> bool:
        """As opposed to a step that every pull request has to take."""
        return self not in (Kind.DRAFT, Kind.LGTM, Kind.APPROVAL, Kind.CHECKING, Kind.OWED, Kind.RUNNING)

    @property
    def is_last_hurdle(self) -> bool:
        """It is about checks or about the branch, and not about what people have made of the pull request."""
        return self in (Kind.FAILING, Kind.HALTED, Kind.CHECKING, Kind.OWED, Kind.RUNNING)


_CAPTIONS = {
    Kind.STUCK: "Stuck",
    Kind.PARKED: "Set aside",
    Kind.QUERY: "Out of scope",
    Kind.HOLD: "On hold",
    Kind.DRAFT: "In progress",
    Kind.CONFLICT: "Conflicts",
    Kind.BUG: "Bug",
    Kind.LABEL: "Labels",
    Kind.LGTM: "Needs lgtm",
    Kind.APPROVAL: "Needs approval",
    Kind.CHANGES: "Changes requested",
    Kind.FAILING: "Failing",
    Kind.HALTED: "Branch halted",
    Kind.GITHUB: "GitHub's rules",
    Kind.CHECKING: "Awaits checks",
    Kind.OWED: "Jobs not run",
    Kind.RUNNING: "Jobs running",
    Kind.SHARED: "Shared commit",
}


@dataclass(frozen=True, slots=True)
class Blocker:
    """The sentences are Markdown, with other people's text in code spans."""

    kind: Kind
    why: str
    remedy: str
    command: str | None = None  # the comment that the remedy asks for
    link: str | None = None
    needs: str | None = None  # the label that it lacks
    until: datetime | None = None  # when it ends or changes by itself
