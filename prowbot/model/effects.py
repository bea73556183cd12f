"""What plugins ask for. They yield effects; the engine records them and applies the writes among them."""

from dataclasses import dataclass, field, replace

from prowbot.model.items import Item, State, TextKind
from prowbot.model.markdown import code
from prowbot.model.stored import Stored


class Effect:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Reply(Effect):
    """A sentence to whoever acted, shown after their @name. All of an event's replies share one comment."""

    text: str
    to: str | None = None  # for the result of an errand, which has no actor


@dataclass(frozen=True, slots=True)
class Refuse(Reply):
    """A reply that says why a command was not carried out, and what to type instead."""


@dataclass(frozen=True, slots=True)
class Write(Effect, Stored):
    """A change to make on GitHub, safe to repeat."""

    because: str = field(default="", kw_only=True, compare=False)

    @property
    def target(self) -> str:
        """What it writes to. Of two writes to one target, only the newer matters."""
        raise NotImplementedError

    @property
    def channel(self) -> str:
        """Writes on one channel go out together and in order. A channel that is stuck holds up no other."""
        return self.target.partition(":")[0]

    def applied_to(self, item: Item) -> Item:
        return item

    def describe(self) -> str:
        """A few words that complete "could not …"."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class SetMember(Write):
    """Puts one name into one of an item's sets, or takes it out. Replacing the set would undo people's changes."""

    name: str
    present: bool = True

    def _within(self, names: frozenset[str]) -> frozenset[str]:
        same = {name for name in names if name.lower() == self.name.lower()}
        return names | (same or {self.name}) if self.present else names - same


@dataclass(frozen=True, slots=True)
class SetLabel(SetMember, tag="write.set_label"):
    @property
    def target(self) -> str:
        return f"label:{self.name.lower()}"

    def applied_to(self, item: Item) -> Item:
        labels = self._within(item.labels)
        return item if labels == item.labels else replace(item, labels=labels)

    def describe(self) -> str:
        return f"{'add' if self.present else 'remove'} the label {code(self.name)}"


@dataclass(frozen=True, slots=True)
class SetAssignee(SetMember, tag="write.set_assignee"):
    @property
    def target(self) -> str:
        return f"assignee:{self.name}"

    def applied_to(self, item: Item) -> Item:
        assignees = self._within(item.assignees)
        return item if assignees == item.assignees else replace(item, assignees=assignees)

    def describe(self) -> str:
        return f"{'assign' if self.present else 'unassign'} {code(self.name)}"


@dataclass(frozen=True, slots=True)
class SetReviewer(SetMember, tag="write.set_reviewer"):
    """Requests a review from a login, or from a team as "org/slug"."""

    @property
    def target(self) -> str:
        return f"reviewer:{self.name}"

    def applied_to(self, item: Item) -> Item:
        if not item.pull or (reviewers := self._within(item.pull.reviewers)) == item.pull.reviewers:
            return item
        return replace(item, pull=replace(item.pull, reviewers=reviewers))

    def describe(self) -> str:
        return f"{'request a review from' if self.present else 'withdraw the review request to'} {code(self.name)}"


@dataclass(frozen=True, slots=True)
class SetOpen(Write, tag="write.set_open"):
    open: bool
    is_pull: bool
    not_planned: bool = False

    @property
    def target(self) -> str:
        return "state"

    def applied_to(self, item: Item) -> Item:
        if item.state is State.MERGED:
            return item
        return replace(item, state=State.OPEN if self.open else State.CLOSED)

    def describe(self) -> str:
        return "reopen this" if self.open else "close this"


@dataclass(frozen=True, slots=True)
class SetTitle(Write, tag="write.set_title"):
    title: str

    @property
    def target(self) -> str:
        return "title"

    def applied_to(self, item: Item) -> Item:
        return replace(item, title=self.title)

    def describe(self) -> str:
        return f"change the title to {code(self.title)}"


@dataclass(frozen=True, slots=True)
class SetDescription(Write, tag="write.set_description"):
    body: str

    @property
    def target(self) -> str:
        return "description"

    def applied_to(self, item: Item) -> Item:
        return replace(item, body=self.body)

    def describe(self) -> str:
        return "edit the description"


@dataclass(frozen=True, slots=True)
class SetMilestone(Write, tag="write.set_milestone"):
    """None for both clears it."""

    title: str | None
    number: int | None = field(compare=False)

    @property
    def target(self) -> str:
        return "milestone"

    def applied_to(self, item: Item) -> Item:
        return replace(item, milestone=self.title)

    def describe(self) -> str:
        return f"set the milestone to {code(self.title)}" if self.title else "clear the milestone"


@dataclass(frozen=True, slots=True)
class SetComment(Write, tag="write.set_comment"):
    """The one comment on a topic: posted once, edited in place, and deleted when `body` is None."""

    topic: str
    body: str | None
    takes_over: str | None = None  # how such a comment starts or ends when Prow left it

    @property
    def target(self) -> str:
        return f"comment:{self.topic}"

    @property
    def channel(self) -> str:
        return self.target

    def describe(self) -> str:
        return f"{'delete' if self.body is None else 'write'} the {self.topic} comment"


@dataclass(frozen=True, slots=True)
class SetStatus(Write, tag="write.set_status"):
    sha: str
    context: str
    state: str
    description: str
    url: str | None = None
    from_job: bool = field(default=False, kw_only=True)  # so another pull request with this head may never get it

    @property
    def target(self) -> str:
        return f"status:{self.sha}:{self.context.lower()}"

    @property
    def channel(self) -> str:
        return self.target

    def describe(self) -> str:
        return f"set the status {code(self.context)} to {self.state}"


@dataclass(frozen=True, slots=True)
class PassCheckRun(Write, tag="write.pass_check_run"):
    sha: str
    name: str
    summary: str

    @property
    def target(self) -> str:
        return f"check:{self.sha}:{self.name}"

    def describe(self) -> str:
        return f"pass the check run {code(self.name)}"


@dataclass(frozen=True, slots=True)
class PostReply(Write, tag="write.post_reply"):
    """The comment that the engine makes of an event's replies. Each key is posted once."""

    key: str
    body: str

    @property
    def target(self) -> str:
        return f"reply:{self.key}"

    def describe(self) -> str:
        return "reply"


@dataclass(frozen=True, slots=True)
class RedactReply(Write, tag="write.redact_reply"):
    """Rewrites a reply of ours that quotes text which has been taken back, or deletes it when `body` is None."""

    key: str
    body: str | None

    @property
    def target(self) -> str:
        return f"reply:{self.key}:redaction"

    def describe(self) -> str:
        return "remove a quotation from a reply"


@dataclass(frozen=True, slots=True)
class React(Write, tag="write.react"):
    text_kind: TextKind
    text_id: int

    @property
    def target(self) -> str:
        return f"reaction:{self.text_kind}:{self.text_id}"

    def describe(self) -> str:
        return "add a reaction"
