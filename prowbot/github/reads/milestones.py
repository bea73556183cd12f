"""Reads a repository's milestones."""

from pydantic import BaseModel

from prowbot.github.paging import read_all
from prowbot.github.session import RepoSession


class _Milestone(BaseModel):
    number: int
    title: str


class Milestones:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def open(self) -> dict[str, int]:
        """Their numbers, by title."""
        milestones = await read_all(self._session, _Milestone, self._session.path("milestones"), state="open")
        return {milestone.title: milestone.number for milestone in milestones}
