"""Lists repositories and their open items for sweeps. Search is not used, because it stops at 1,000 results."""

from datetime import UTC, datetime

from prowbot.github.messages import path
from prowbot.github.payloads import Issue, Repository
from prowbot.github.reads.history import read_timeline
from prowbot.github.session import ReaderTopic, read_all, read_all_under
from prowbot.model.items import ItemSummary, TimelineEntry


class _Repository(Repository):
    archived: bool = False


class _Issue(Issue):
    locked: bool = False

    def to_summary(self) -> ItemSummary:
        return ItemSummary(
            number=self.number,
            is_pull=self.pull_request is not None,
            is_open=self.state == "open",
            is_locked=self.locked,
            title=self.title,
            labels=frozenset(label.name.lower() for label in self.labels),
            has_milestone=self.milestone is not None,
            milestone_is_closed=self.milestone is not None and self.milestone.state == "closed",
            has_assignee=bool(self.logins()),
            created_at=self.created_at,
            updated_at=self.updated_at,
        )


class Backlog(ReaderTopic):
    async def repositories(self) -> list[str]:
        """List the reader's repository, or its organisation's, as GitHub spells them. Archived ones are left out.

        An App gets only those that it is installed on, although it can read every public one
        (`installing-a-github-app-from-a-third-party.md` in github/docs).
        """
        session = self._session
        if session.repo != session.owner:
            if session.app:
                await session.app.require_installed(session.repo)
            found = [await session.get(_Repository, session.path())]
        elif session.app:
            found = await read_all_under("repositories", session, _Repository, "/installation/repositories")
        else:
            found = await read_all(session, _Repository, path("orgs", session.owner, "repos"))
        return [repository.full_name for repository in found if not repository.archived]

    async def open_items(self) -> list[ItemSummary]:
        return await self._list(state="open")

    async def changed_since(self, time: datetime) -> list[ItemSummary]:
        """List the items that were updated since a time, closed ones included."""
        return await self._list(state="all", since=f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}")

    async def item(self, number: int) -> ItemSummary:
        issue = await self._session.get(_Issue, self._session.path("issues", number))
        return issue.to_summary()

    async def timeline(self, item: ItemSummary) -> list[TimelineEntry]:
        return await read_timeline(self._session, item.number, item.is_pull)

    async def _list(self, **filters: str) -> list[ItemSummary]:
        url = self._session.path("issues")
        issues = await read_all(self._session, _Issue, url, sort="created", direction="asc", **filters)
        return [issue.to_summary() for issue in issues]
