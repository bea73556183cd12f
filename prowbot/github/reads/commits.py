"""Reads the commits of a pull request."""

from dataclasses import dataclass
from http import HTTPStatus

from pydantic import BaseModel

from prowbot.github.paging import read_all
from prowbot.github.session import RepoSession
from prowbot.model.errors import NotYet
from prowbot.model.items import Item, State

MAX_LISTED_COMMITS = 250  # GitHub's


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedCommit:
    sha: str
    parents: tuple[str, ...]
    message: str
    author: str | None  # None if the author's address belongs to no account


class _Account(BaseModel):
    login: str | None = None  # an unknown author can be an empty object as well as null


class _Parent(BaseModel):
    sha: str


class _Details(BaseModel):
    message: str


class CommitRow(BaseModel):
    sha: str
    parents: list[_Parent]
    commit: _Details
    author: _Account | None = None

    def to_listed(self) -> ListedCommit:
        return ListedCommit(
            sha=self.sha,
            parents=tuple(parent.sha for parent in self.parents),
            message=self.commit.message,
            author=self.author.login.lower() if self.author and self.author.login else None,
        )


class _Event(BaseModel):
    event: str | None = None
    commit_id: str | None = None


class Commits:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def of_pull(self, number: int) -> tuple[ListedCommit, ...]:
        """Those of whatever the head is now, up to `MAX_LISTED_COMMITS`."""
        commits = await read_all(self._session, CommitRow, self._session.path("pulls", number, "commits"))
        return tuple(commit.to_listed() for commit in commits)

    async def merged_as(self, item: Item) -> str | None:
        """Return the commit that a pull request's merge left at the tip of its base, or None if it is not merged.

        API version 2026-03-10 drops `merge_commit_sha` (breaking-changes.md in github/docs). Without it, the
        commit is taken from the `merged` event (issue-event-types.md).
        """
        if item.state is not State.MERGED:
            return None
        if item.pull and item.pull.merge_sha:
            return item.pull.merge_sha
        for event in await read_all(self._session, _Event, self._session.path("issues", item.ref.number, "timeline")):
            if event.event == "merged" and event.commit_id:
                return event.commit_id
        raise NotYet(f"GitHub does not say as which commit {item.ref} was merged", HTTPStatus.NOT_FOUND)
