"""One reason why a pull request cannot merge, with what clears it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class BlockerKind(StrEnum):
    """The kinds of blocker, in the order in which they are shown."""

    STUCK = "stuck"
    PARKED = "parked"
    QUERY = "query"
    HOLD = "hold"
    DRAFT = "draft"
    CONFLICT = "conflict"
    BUG = "bug"
    LABEL = "label"
    PLUGIN = "plugin"  # from a plugin's `merge_blocker`
    LGTM = "lgtm"
    APPROVAL = "approval"
    CHANGES = "changes"
    FAILING = "failing"
    HALTED = "halted"
    GITHUB = "github"  # GitHub's own merge queue, or a stack
    CHECKING = "checking"  # waiting for another system, or for a person to start a job
    OWED = "owed"  # a job that the merge queue starts by itself
    RUNNING = "running"
    SHARED = "shared"  # another pull request with the same head keeps a status from passing

    @property
    def caption(self) -> str:
        return _CAPTIONS[self]

    @property
    def is_fault(self) -> bool:
        """Whether something is wrong, as opposed to a step that every pull request has to take."""
        return self not in (
            BlockerKind.DRAFT,
            BlockerKind.LGTM,
            BlockerKind.APPROVAL,
            BlockerKind.CHECKING,
            BlockerKind.OWED,
            BlockerKind.RUNNING,
        )

    @property
    def is_about_checks_or_branch(self) -> bool:
        """Whether the blocker is about checks or a halted branch, and not about labels or reviews."""
        return self in (
            BlockerKind.FAILING,
            BlockerKind.HALTED,
            BlockerKind.CHECKING,
            BlockerKind.OWED,
            BlockerKind.RUNNING,
        )


_CAPTIONS = {
    BlockerKind.STUCK: "Stuck",
    BlockerKind.PARKED: "Set aside",
    BlockerKind.QUERY: "Out of scope",
    BlockerKind.HOLD: "On hold",
    BlockerKind.DRAFT: "In progress",
    BlockerKind.CONFLICT: "Conflicts",
    BlockerKind.BUG: "Bug",
    BlockerKind.LABEL: "Labels",
    BlockerKind.PLUGIN: "Plugin rule",
    BlockerKind.LGTM: "Needs lgtm",
    BlockerKind.APPROVAL: "Needs approval",
    BlockerKind.CHANGES: "Changes requested",
    BlockerKind.FAILING: "Failing",
    BlockerKind.HALTED: "Branch halted",
    BlockerKind.GITHUB: "GitHub's rules",
    BlockerKind.CHECKING: "Awaits checks",
    BlockerKind.OWED: "Jobs not run",
    BlockerKind.RUNNING: "Jobs running",
    BlockerKind.SHARED: "Shared commit",
}


@dataclass(frozen=True, slots=True)
class Blocker:
    """A reason and its remedy. Both are Markdown, with other people's text in code spans."""

    kind: BlockerKind
    why: str
    remedy: str
    command: str | None = None  # the comment that the remedy asks for
    link: str | None = None
    needs: str | None = None  # the label that the pull request lacks
    until: datetime | None = None  # when the blocker ends or changes by itself
