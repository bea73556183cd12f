"""Reads what a repository uses its branches for."""

from pydantic import BaseModel

from prowbot.github.paging import read_all
from prowbot.github.session import RepoSession


class _Repository(BaseModel):
    default_branch: str


class _Pull(BaseModel):
    number: int
    merged_at: str | None = None


class BranchRoles:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def default(self) -> str:
        repository = await self._session.get(_Repository, self._session.path())
        return repository.default_branch

    async def has_open_pulls(self, branch: str) -> bool:
        """Whether any goes onto the branch or comes from it."""
        return await self._any_open(base=branch) or await self._any_open(head=f"{self._session.owner}:{branch}")

    async def has_received_merges(self, branch: str) -> bool:
        """Whether any pull request has been merged into the branch."""
        closed = await read_all(self._session, _Pull, self._session.path("pulls"), state="closed", base=branch)
        return any(pull.merged_at for pull in closed)

    async def _any_open(self, **filters: str) -> bool:
        return bool(await read_all(self._session, _Pull, self._session.path("pulls"), state="open", **filters))
