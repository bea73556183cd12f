"""Live views of comments, reviews, issues and pull requests, for tests to assert on."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar, cast

from prowbot.simulator.github import records
from prowbot.simulator.github.hub import Hub

T = TypeVar("T")


class Forwarded(Generic[T]):
    """An attribute that reads and writes a dotted path of its object, such as "record.title"."""

    def __init__(self, path: str) -> None:
        owner, _, self._name = path.rpartition(".")
        self._owner_of = attrgetter(owner)

    def __get__(self, view: object, kind: type | None = None) -> T:
        return cast(T, self if view is None else getattr(self._owner_of(view), self._name))

    def __set__(self, view: object, value: T) -> None:
        setattr(self._owner_of(view), self._name, value)


@dataclass(frozen=True)
class Comment:
    record: records.Comment

    id = Forwarded[int]("record.id")
    author = Forwarded[str]("record.author.login")
    body = Forwarded[str]("record.body")
    edits = Forwarded[int]("record.edits")  # how often the body was edited
    url = Forwarded[str]("record.html_url")

    def __repr__(self) -> str:
        return f"<{self.author}: {self.body!r}>"

    @property
    def reactions(self) -> list[str]:
        return [reaction.content for reaction in self.record.reactions]


@dataclass(frozen=True)
class Review:
    record: records.Review

    id = Forwarded[int]("record.id")
    url = Forwarded[str]("record.html_url")

    def __repr__(self) -> str:
        return f"<{self.record.author.login} {self.record.state}: {self.record.body!r}>"


@dataclass(frozen=True)
class Thread:
    """An issue or a pull request."""

    record: records.Issue
    _hub: Hub

    number = Forwarded[int]("record.number")
    url = Forwarded[str]("record.html_url")
    title = Forwarded[str]("record.title")
    body = Forwarded[str]("record.body")
    author = Forwarded[str]("record.author.login")
    draft = Forwarded[bool]("record.as_pull.draft")
    base = Forwarded[str]("record.as_pull.base_ref")  # the branch that a pull request targets
    head_ref = Forwarded[str]("record.as_pull.head_ref")
    head_repo = Forwarded[str]("record.as_pull.head_repo.full_name")
    state_reason = Forwarded[str | None]("record.state_reason")
    head_sha = Forwarded[str]("record.as_pull.head_sha")
    is_pinned = Forwarded[bool]("record.is_pinned")

    def __repr__(self) -> str:
        return f"<{self.record.repo.full_name}#{self.number}>"

    @property
    def is_pull(self) -> bool:
        return self.record.pull is not None

    @property
    def state(self) -> str:
        """One of "open", "closed" and "merged"."""
        return "merged" if self.record.is_merged else self.record.state

    @property
    def statuses(self) -> dict[str, str]:
        """The state of each context on the head."""
        return {status.context: status.state for status in self.record.repo.latest_statuses(self.head_sha)}

    @property
    def check_runs(self) -> dict[str, str | None]:
        """The conclusion of the newest check run of each name on the head."""
        return {run.name: run.conclusion for run in self.record.repo.check_runs if run.head_sha == self.head_sha}

    @property
    def labels(self) -> set[str]:
        return {label.name for label in self.record.labels}

    @property
    def label_history(self) -> list[tuple[str, str]]:
        """Each label change, oldest first, as ("labeled", name) or ("unlabeled", name)."""
        events = [entry for entry in self.record.timeline if isinstance(entry, records.Event)]
        return [(event.name, event.details["label"]["name"]) for event in events if "label" in event.details]

    @property
    def milestone(self) -> str | None:
        return self.record.milestone.title if self.record.milestone else None

    @property
    def assignees(self) -> set[str]:
        return {account.login for account in self.record.assignees}

    @property
    def reviewers(self) -> set[str]:
        """The pending review requests: logins, and teams as "org/slug"."""
        return {
            reviewer.full_name if isinstance(reviewer, records.Team) else reviewer.login
            for reviewer in self.record.as_pull.reviewers
        }

    @property
    def comments(self) -> list[Comment]:
        """The conversation, without reviews and comments on code."""
        return [Comment(comment) for comment in self.record.comments]

    @property
    def bot_comments(self) -> list[Comment]:
        """The comments by the bot's account or its App."""
        return [comment for comment in self.comments if self._hub.is_the_bot(comment.record.author)]

    @property
    def reactions(self) -> list[str]:
        return [reaction.content for reaction in self.record.reactions]
