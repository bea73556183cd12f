"""Pydantic models of the webhooks that prowbot handles, and their conversion to prowbot's own types."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Generic, TypeVar

from pydantic import BaseModel, Field

from prowbot.github.payloads import (
    CheckRunReport,
    Comment,
    Issue,
    Label,
    PullRequest,
    Repository,
    Review,
    Reviewer,
    StatusReport,
    User,
    WorkflowReport,
    id_of,
    login_of,
)
from prowbot.model.events import CheckChanged, StatusSet, WorkflowEnded
from prowbot.model.items import Item, Text, TextKind
from prowbot.model.webhooks import Action, ItemWebhook, PushWebhook, StatusWebhook

BRANCH_PREFIX = "refs/heads/"
TAG_PREFIX = "refs/tags/"

# A push that reaches either figure may have been cut short. GitHub has documented both 20 and 2,048 commits.
LISTED_COMMITS = 20
LISTED_PATHS = 3000

Value = TypeVar("Value")


class RepoPayload(BaseModel):
    """The fields that all webhooks about a repository share."""

    repository: Repository
    sender: User | None = None


class PreviousValue(BaseModel, Generic[Value]):
    before: Value = Field(alias="from")


class BaseChange(BaseModel):
    ref: PreviousValue[str]


class Changes(BaseModel):
    body: PreviousValue[str | None] | None = None
    title: PreviousValue[str] | None = None
    base: BaseChange | None = None
    old_issue: object = None  # in the `opened` of a transferred issue (octokit/webhooks, issues/opened.schema.json)


class ItemPayload(RepoPayload, ABC):
    """A webhook about an issue or a pull request."""

    changes: Changes | None = None
    label: Label | None = None  # absent when the label itself was deleted
    before: str | None = None
    assignee: User | None = None
    requested_reviewer: User | None = None
    requested_team: Reviewer | None = None

    @abstractmethod
    def item(self) -> Item:
        """Return the issue or pull request as it was after the event."""

    def text(self, action: Action, item: Item) -> Text | None:
        """Return the text that may hold commands. By default that is the description, if it is new or edited."""
        return Text.from_description(item) if action is Action.OPENED or self._previous_body() is not None else None

    def to_webhook(self, action: Action) -> ItemWebhook | None:
        item = self.item()
        if action is Action.OPENED and self.changes and "old_issue" in self.changes.model_fields_set:
            action = Action.TRANSFERRED_HERE
        base = self.changes.base if self.changes else None
        title = self.changes.title if self.changes else None
        return ItemWebhook(
            action=action,
            actor=login_of(self.sender),
            actor_id=id_of(self.sender),
            item=item,
            text=self.text(action, item),
            previous_body=self._previous_body(),
            label=self.label.name if self.label else None,
            person=self._person(item),
            previous_title=title.before if title else None,
            previous_head=self.before,
            previous_base=base.ref.before if base else None,
        )

    def _person(self, item: Item) -> str | None:
        """Return the assignee, the reviewer or the team (as "org/slug") that the webhook is about."""
        if self.requested_team and self.requested_team.slug:
            return f"{item.ref.org}/{self.requested_team.slug}".lower()
        user = self.assignee or self.requested_reviewer
        return user.login if user else None

    def _previous_body(self) -> str | None:
        if self.changes is None or self.changes.body is None:
            return None
        return self.changes.body.before or ""


class IssuePayload(ItemPayload):
    issue: Issue

    def item(self) -> Item:
        return self.issue.to_item(self.repository.full_name)


class PullPayload(ItemPayload):
    pull_request: PullRequest

    def item(self) -> Item:
        return self.pull_request.to_item(self.repository.full_name)


class CommentPayload(IssuePayload):
    comment: Comment

    def text(self, action: Action, item: Item) -> Text:
        return self.comment.to_text(TextKind.COMMENT)


class CodeCommentPayload(PullPayload):
    comment: Comment

    def text(self, action: Action, item: Item) -> Text:
        return self.comment.to_text(TextKind.CODE_COMMENT)


class ReviewPayload(PullPayload):
    review: Review

    def text(self, action: Action, item: Item) -> Text | None:
        text = self.review.to_text()
        if text and action is Action.TEXT_EDITED and self.review.updated_at is None:
            # Nothing says when the review was edited; the pull request's last change is the nearest time.
            return replace(text, updated_at=max(text.updated_at, item.updated_at))
        return text

    def to_webhook(self, action: Action) -> ItemWebhook | None:
        return super().to_webhook(action) if self.review.to_text() else None


class CommitPayload(RepoPayload, ABC):
    """A webhook about a commit or a ref, which belongs to no issue or pull request."""

    @abstractmethod
    def to_webhook(self) -> StatusWebhook | PushWebhook: ...


class StatusPayload(CommitPayload, StatusReport):
    sha: str

    def to_webhook(self) -> StatusWebhook:
        status = StatusSet(self.sha, self.context, self.state, self.description or "")
        return StatusWebhook(repo=self.repository.full_name, status=status, check=self.to_check())


class CheckRunPayload(CommitPayload):
    check_run: CheckRunReport

    def to_webhook(self) -> StatusWebhook:
        run = self.check_run
        return StatusWebhook(repo=self.repository.full_name, status=CheckChanged(run.head_sha), check=run.to_check())


class WorkflowRunPayload(CommitPayload):
    action: str
    workflow_run: WorkflowReport

    def to_webhook(self) -> StatusWebhook:
        run = self.workflow_run
        ended = WorkflowEnded(run.head_sha, run.name or "", failed=run.conclusion in ("failure", "timed_out"))
        event = ended if self.action == "completed" else CheckChanged(run.head_sha)
        return StatusWebhook(repo=self.repository.full_name, status=event, check=run.to_check())


class PushedCommit(BaseModel):
    id: str | None = None
    added: list[str] | None = None
    removed: list[str] | None = None
    modified: list[str] | None = None


class PushPayload(CommitPayload):
    ref: str
    before: str | None = None
    after: str
    created: bool = False
    deleted: bool = False
    forced: bool = False
    commits: list[PushedCommit] = []
    head_commit: PushedCommit | None = None

    def to_webhook(self) -> PushWebhook:
        is_tag = self.ref.startswith(TAG_PREFIX)
        tagged = self.head_commit.id if is_tag and self.head_commit else None  # `after` may be the tag's own object
        return PushWebhook(
            repo=self.repository.full_name,
            branch=self.ref.removeprefix(TAG_PREFIX if is_tag else BRANCH_PREFIX),
            is_tag=is_tag,
            actor=login_of(self.sender),
            before=None if self.created else self.before,
            tip=None if self.deleted else tagged or self.after,
            paths=self._paths(),
            is_forced=self.forced,
        )

    def _paths(self) -> frozenset[str] | None:
        """Return the paths that the push changed, or None if the webhook may not list them all."""
        if self.forced or self.created or not 0 < len(self.commits) < LISTED_COMMITS:
            return None

        paths: set[str] = set()
        for commit in self.commits:
            if commit.added is None or commit.removed is None or commit.modified is None:
                return None
            paths.update(commit.added, commit.removed, commit.modified)
        return frozenset(paths) if len(paths) < LISTED_PATHS else None
