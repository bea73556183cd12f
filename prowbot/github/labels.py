"""Reads and changes the labels that a repository defines."""

from prowbot.github import payloads
from prowbot.github.messages import Request
from prowbot.github.paging import read_all
from prowbot.github.session import RepoSession
from prowbot.model.labels import Label


class Labels:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def defined(self) -> list[Label]:
        labels = await read_all(self._session, payloads.Label, self._session.path("labels"))
        return [label.to_label() for label in labels]

    async def items_with(self, name: str) -> list[int]:
        """The issues and pull requests that have a label, open or closed."""
        wanted = {} if "," in name else {"labels": name}  # GitHub splits the filter at commas
        issues = await read_all(self._session, payloads.Issue, self._session.path("issues"), state="all", **wanted)
        return [issue.number for issue in issues if issue.to_item(self._session.repo).has_label(name)]

    async def create(self, label: Label) -> None:
        fields = {"name": label.name, "color": label.color, "description": label.description}
        await self._session.send(Request("POST", self._session.path("labels"), fields))

    async def update(self, name: str, label: Label) -> None:
        fields = {"new_name": label.name, "color": label.color, "description": label.description}
        await self._session.send(Request("PATCH", self._session.path("labels", name), fields))

    async def delete(self, name: str) -> None:
        await self._session.send(Request("DELETE", self._session.path("labels", name), expected=(404,)))
