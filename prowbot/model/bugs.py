"""A bug, as much of it as branch rules need, whichever tracker it is in."""

from dataclasses import dataclass
from enum import StrEnum

from prowbot.model.items import ItemRef


@dataclass(frozen=True, slots=True)
class BugState:
    """As a rule, an empty half matches anything; as a move, it is left alone."""

    status: str = ""
    resolution: str = ""

    def matches(self, actual: "BugState") -> bool:
        return self.status in ("", actual.status) and self.resolution in ("", actual.resolution)

    def __str__(self) -> str:
        status = self.status or "any status"
        return f"{status} ({self.resolution})" if self.resolution else status


@dataclass(frozen=True, slots=True, kw_only=True)
class Bug:
    id: str
    summary: str = ""
    state: BugState
    is_open: bool = True
    target_releases: tuple[str, ...] = ()  # only the first counts
    severity: str = ""
    depends_on: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    groups: frozenset[str] = frozenset()  # with any, it is private
    qa_email: str | None = None
    pulls: tuple[ItemRef, ...] = ()  # the pull requests that it links to

    @property
    def target_release(self) -> str | None:
        return self.target_releases[0] if self.target_releases else None


class NoBug(StrEnum):
    """Why a tracker gave no bug."""

    MISSING = "missing"
    FORBIDDEN = "forbidden"
    UNSEEN = "unseen"  # one or the other: a search does not say which
