"""Reads the commits of a pull request."""

from dataclasses import dataclass

from pydantic import BaseModel

from prowbot.github.paging import read_all
from prowbot.github.session import Session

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


class _Commit(BaseModel):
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


class Commits:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def of_pull(self, number: int) -> tuple[ListedCommit, ...]:
        """Those of whatever the head is now, up to `MAX_LISTED_COMMITS`."""
        commits = await read_all(self._session, _Commit, self._session.path("pulls", number, "commits"))
        return tuple(commit.to_listed() for commit in commits)
