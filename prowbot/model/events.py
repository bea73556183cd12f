"""What plugins react to, and where it came from.

Changes of head, base and state are found by comparing snapshots, so they fire even if their own webhook never comes.
"""

from dataclasses import dataclass
from datetime import datetime

from prowbot.model.items import ReviewState, Text, TextKind
from prowbot.model.stored import Stored


@dataclass(frozen=True, slots=True)
class EventOrder:
    """A place in GitHub's order of events. Its times are whole seconds, and its ids rise only within a kind."""

    at: datetime
    kind: TextKind | None = None
    id: int = 0

    @classmethod
    def of(cls, text: Text) -> "EventOrder":
        return cls(text.created_at, text.kind, text.id)

    def precedes(self, other: "EventOrder") -> bool:
        """False both ways when GitHub cannot say; the one that arrived later then counts as later."""
        if self.at != other.at:
            return self.at < other.at
        if self.kind is None or other.kind is None:
            return False
        return self.id < other.id if self.kind == other.kind else self.kind is TextKind.DESCRIPTION


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """Who set something off, when and where."""

    actor: str | None  # None when we noticed a change and no webhook said who made it
    actor_id: int | None = None
    stamp: EventOrder
    text_kind: TextKind | None = None
    text_id: int = 0
    url: str | None = None
    head: str | None = None  # the commit that was reviewed or pushed over, or else the head on record when this arrived

    @classmethod
    def of(cls, text: Text, head: str | None = None) -> "Origin":
        return cls(
            actor=text.author,
            actor_id=text.author_id,
            stamp=EventOrder.of(text),
            text_kind=text.kind,
            text_id=text.id,
            url=text.url,
            head=text.commit or head,
        )


@dataclass(frozen=True, slots=True)
class Event(Stored):
    pass


@dataclass(frozen=True, slots=True)
class Opened(Event, tag="event.opened"):
    pass


@dataclass(frozen=True, slots=True)
class Closed(Event, tag="event.closed"):
    """Closed without being merged."""


@dataclass(frozen=True, slots=True)
class Merged(Event, tag="event.merged"):
    pass


@dataclass(frozen=True, slots=True)
class Reopened(Event, tag="event.reopened"):
    pass


@dataclass(frozen=True, slots=True)
class IssueRemoved(Event, tag="event.issue_removed"):
    """The issue was deleted, or transferred to another repository. Nothing can be written to it any more."""


@dataclass(frozen=True, slots=True)
class ReadyForReview(Event, tag="event.ready_for_review"):
    pass


@dataclass(frozen=True, slots=True)
class Drafted(Event, tag="event.drafted"):
    pass


@dataclass(frozen=True, slots=True)
class Pushed(Event, tag="event.pushed"):
    before: str


@dataclass(frozen=True, slots=True)
class Retargeted(Event, tag="event.retargeted"):
    before: str  # the same branch, if a force-push to it has changed what the pull request would merge


@dataclass(frozen=True, slots=True)
class LabelLeftByLiveBot(Event, tag="event.label_left_by_live_bot"):
    """The item has left shadow mode with a label that neither we nor a person had set."""

    label: str


@dataclass(frozen=True, slots=True)
class LabelAdded(Event, tag="event.label_added"):
    """By anyone, ourselves included."""

    label: str


@dataclass(frozen=True, slots=True)
class LabeledByHand(Event, tag="event.labeled_by_hand"):
    """Someone other than us, be it a person or another bot, added or removed a label."""

    label: str
    added: bool

    def is_addition_of(self, label: str) -> bool:
        return self.added and self.label.lower() == label.lower()

    def is_removal_of(self, label: str) -> bool:
        return not self.added and self.label.lower() == label.lower()


@dataclass(frozen=True, slots=True)
class StatusSet(Event, tag="event.status_set"):
    sha: str
    context: str
    state: str
    description: str


@dataclass(frozen=True, slots=True)
class WorkflowEnded(Event, tag="event.workflow_ended"):
    """A run of GitHub Actions."""

    sha: str
    name: str
    failed: bool


@dataclass(frozen=True, slots=True)
class CheckChanged(Event, tag="event.check_changed"):
    """A check run has begun or ended, or a workflow run has begun."""

    sha: str


@dataclass(frozen=True, slots=True)
class Reviewed(Event, tag="event.reviewed"):
    state: ReviewState
    body: str


@dataclass(frozen=True, slots=True)
class ReviewDismissed(Event, tag="event.review_dismissed"):
    reviewer: str
    review_id: int


@dataclass(frozen=True, slots=True)
class PlainComment(Event, tag="event.plain_comment"):
    """Someone other than us posted a comment or a review with no command in it. Listen only with a narrow `when`."""


@dataclass(frozen=True, slots=True)
class TextChanged(Event, tag="event.text_changed"):
    """Someone other than us deleted a comment, or edited any text. Listen only with a narrow `when`."""

    text: Text  # as it reads now; its body is empty once it is deleted
    previous_body: str


@dataclass(frozen=True, slots=True)
class RefreshEvent(Event):
    """The base of news for which the item is first read afresh. It reaches even an issue that we have never seen."""
