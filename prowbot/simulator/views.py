"""Live, read-only views of what is on the stand-in GitHub, for tests to assert on."""

from dataclasses import dataclass

from prowbot.simulator.github import records
from prowbot.simulator.github.hub import Hub


@dataclass(frozen=True)
class Comment:
    record: records.Comment

    def __repr__(self) -> str:
        return f"<{self.author}: {self.body!r}>"

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def author(self) -> str:
        return self.record.author.login

    @property
    def body(self) -> str:
        return self.record.body

    @property
    def reactions(self) -> list[str]:
        return [reaction.content for reaction in self.record.reactions]

    @property
    def edits(self) -> int:
        return self.record.edits

    @property
    def url(self) -> str:
        return self.record.html_url


@dataclass(frozen=True)
class Review:
    record: records.Review

    def __repr__(self) -> str:
        return f"<{self.record.author.login} {self.record.state}: {self.record.body!r}>"

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def url(self) -> str:
        return self.record.html_url


@dataclass(frozen=True)
class Thread:
    """An issue or a pull request."""

    record: records.Issue
    _hub: Hub

    def __repr__(self) -> str:
        return f"<{self.record.repo.full_name}#{self.number}>"

    @property
    def number(self) -> int:
        return self.record.number

    @property
    def url(self) -> str:
        return self.record.html_url

    @property
    def title(self) -> str:
        return self.record.title

    @property
    def body(self) -> str:
        return self.record.body

    @property
    def author(self) -> str:
        return self.record.author.login

    @property
    def is_pull(self) -> bool:
        return self.record.pull is not None

    @property
    def draft(self) -> bool:
        return self.record.as_pull.draft

    @property
    def base(self) -> str:
        return self.record.as_pull.base_ref

    @property
    def head_ref(self) -> str:
        return self.record.as_pull.head_ref

    @property
    def head_repo(self) -> str:
        return self.record.as_pull.head_repo.full_name

    @property
    def state(self) -> str:
        """One of "open", "closed" and "merged"."""
        return "merged" if self.record.is_merged else self.record.state

    @property
    def state_reason(self) -> str | None:
        return self.record.state_reason

    @property
    def head_sha(self) -> str:
        return self.record.as_pull.head_sha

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
        """Each change, oldest first, as ("labeled", name) or ("unlabeled", name)."""
        events = [entry for entry in self.record.timeline if isinstance(entry, records.Event)]
        return [(event.name, event.details["label"]["name"]) for event in events if "label" in event.details]

    @property
    def is_pinned(self) -> bool:
        return self.record.is_pinned

    @property
    def milestone(self) -> str | None:
        return self.record.milestone.title if self.record.milestone else None

    @property
    def assignees(self) -> set[str]:
        return {account.login for account in self.record.assignees}

    @property
    def reviewers(self) -> set[str]:
        """Those asked who are yet to answer: logins, and teams as "org/slug"."""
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
        """Those by the bot's account or by its App."""
        return [comment for comment in self.comments if self._hub.is_the_bot(comment.record.author)]

    @property
    def reactions(self) -> list[str]:
        return [reaction.content for reaction in self.record.reactions]
