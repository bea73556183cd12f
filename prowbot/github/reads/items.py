"""Reads issues and pull requests."""

from pydantic import RootModel

from prowbot.github.paging import read_all
from prowbot.github.payloads import Comment, Issue, Label, PullRequest
from prowbot.github.reads.history import read_history
from prowbot.github.session import RepoSession
from prowbot.model.errors import Gone
from prowbot.model.items import History, Item, Text, TextKind


class Items:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def get(self, number: int) -> Item:
        """An issue, or a pull request without its `pull` part."""
        issue = await self._session.get(Issue, self._session.path("issues", number))
        return issue.to_item(self._session.repo)

    async def pull(self, number: int) -> Item:
        pull = await self._session.get(PullRequest, self._session.path("pulls", number))
        return pull.to_item(self._session.repo)

    async def highest_number(self) -> int:
        """Return the number of the newest issue or pull request, or 0 if there is none."""
        url = f"{self._session.path('issues')}?state=all&per_page=1"
        newest = await self._session.get(RootModel[list[Issue]], url)
        return max((issue.number for issue in newest.root), default=0)

    async def pulls_from(self, owner: str, head: str, base: str) -> list[Item]:
        """Those from one branch to another, in any state."""
        url = self._session.path("pulls")
        pulls = await read_all(self._session, PullRequest, url, state="all", head=f"{owner}:{head}", base=base)
        return [pull.to_item(self._session.repo) for pull in pulls]

    async def open_issues_by(self, login: str) -> list[Item]:
        issues = await read_all(self._session, Issue, self._session.path("issues"), state="open", creator=login)
        return [issue.to_item(self._session.repo) for issue in issues if issue.pull_request is None]

    async def pull_numbers_by(self, login: str) -> list[int]:
        """In any state. Unlike a search, this list does not lag."""
        issues = await read_all(self._session, Issue, self._session.path("issues"), state="all", creator=login)
        return [issue.number for issue in issues if issue.pull_request is not None]

    async def comments(self, number: int) -> tuple[Text, ...]:
        comments = await read_all(self._session, Comment, self._session.path("issues", number, "comments"))
        return tuple(comment.to_text(TextKind.COMMENT) for comment in comments)

    async def comment(self, kind: TextKind, id: int) -> Text | None:
        """Read one comment or code comment. None if it has been deleted."""
        url = self._session.path("pulls" if kind is TextKind.CODE_COMMENT else "issues", "comments", id)
        try:
            return (await self._session.get(Comment, url)).to_text(kind)
        except Gone:
            return None

    async def history(self, number: int, is_pull: bool) -> History:
        return await read_history(self._session, number, is_pull)

    async def label_names(self) -> tuple[str, ...]:
        """The labels that the repository defines."""
        return tuple(label.name for label in await read_all(self._session, Label, self._session.path("labels")))
