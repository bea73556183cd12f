"""One reason why a pull request cannot merge, with what clears it."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """In the order in which they are shown."""

    STUCK = "stuck"
    HOLD = "hold"
    DRAFT = "draft"
    CONFLICT = "conflict"
    BUG = "bug"
    LABEL = "label"
    LGTM = "lgtm"
    APPROVAL = "approval"
    FAILING = "failing"
    TESTING = "testing"

    @property
    def caption(self) -> str:
        return _CAPTIONS[self]

    @property
    def is_fault(self) -> bool:
        """As opposed to a step that every pull request has to take."""
        return self not in (Kind.DRAFT, Kind.LGTM, Kind.APPROVAL, Kind.TESTING)


_CAPTIONS = {
    Kind.STUCK: "Stuck",
    Kind.HOLD: "On hold",
    Kind.DRAFT: "In progress",
    Kind.CONFLICT: "Conflicts",
    Kind.BUG: "Bug",
    Kind.LABEL: "Labels",
    Kind.LGTM: "Needs lgtm",
    Kind.APPROVAL: "Needs approval",
    Kind.FAILING: "Failing",
    Kind.TESTING: "Testing",
}


@dataclass(frozen=True, slots=True)
class Blocker:
    """The sentences are Markdown, with other people's text in code spans."""

    kind: Kind
    why: str
    remedy: str
    command: str | None = None  # the comment that the remedy asks for
    link: str | None = None
