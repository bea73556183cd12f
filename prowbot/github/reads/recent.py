"""Lists what has changed in a whole repository since some time."""

from datetime import UTC, datetime
from itertools import count
from typing import Annotated

from pydantic import AliasChoices, BeforeValidator, Field, RootModel

from prowbot.github.paging import PAGE_SIZE, read_all
from prowbot.github.payloads import Comment, Issue, PullRequest
from prowbot.github.session import RepoSession
from prowbot.model.items import Item, Text, TextKind

_Pulls = RootModel[list[PullRequest]]


class _Comment(Comment):
    number: Annotated[
        int,
        BeforeValidator(lambda url: str(url).rpartition("/")[2]),
        Field(validation_alias=AliasChoices("issue_url", "pull_request_url")),
    ]


class Recent:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def items(self, since: datetime) -> list[Item]:
        """Closed ones too. Pull requests lack their `pull` part."""
        issues = await read_all(self._session, Issue, self._session.path("issues"), state="all", **_from(since))
        return [issue.to_item(self._session.repo) for issue in issues]

    async def comments(self, since: datetime, kind: TextKind) -> list[tuple[int, Text]]:
        """Each after the number of its item."""
        url = self._session.path("pulls" if kind is TextKind.CODE_COMMENT else "issues", "comments")
        comments = await read_all(self._session, _Comment, url, **_from(since))
        return [(comment.number, comment.to_text(kind)) for comment in comments]

    async def pulls(self, since: datetime) -> list[Item]:
        """The open ones. This list takes no `since`, so it is read from the newest until one is older."""
        url = f"{self._session.path('pulls')}?state=open&sort=updated&direction=desc&per_page={PAGE_SIZE}"
        found: list[Item] = []
        for number in count(1):
            page = (await self._session.get(_Pulls, f"{url}&page={number}")).root
            found += [pull.to_item(self._session.repo) for pull in page if pull.updated_at >= since]
            if len(page) < PAGE_SIZE or page[-1].updated_at < since:
                break
        return found

    async def open_pulls(self) -> list[Item]:
        pulls = await read_all(self._session, PullRequest, self._session.path("pulls"), state="open")
        return [pull.to_item(self._session.repo) for pull in pulls]


def _from(since: datetime) -> dict[str, str]:
    # In the order of creation, a row that changes while we page through the list hides no other.
    return {"since": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}", "sort": "created", "direction": "asc"}
