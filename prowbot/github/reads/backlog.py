"""Lists repositories and their open items for sweeps. Search is not used, because it stops at 1,000 results."""

from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict

from prowbot.github.messages import parse, path
from prowbot.github.payloads import Comment, Issue, Label, Repository, Review, Time, User, login_of
from prowbot.github.session import RepoSession, read_all, read_all_under
from prowbot.model.items import ItemSummary, Text, TextKind, TimelineEntry


class _Repository(Repository):
    archived: bool = False


class _Issue(Issue):
    locked: bool = False

    def to_listed(self) -> ItemSummary:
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


class _Committer(BaseModel):
    date: Time


class _Entry(BaseModel):
    """A timeline entry of any kind."""

    model_config = ConfigDict(extra="allow")

    event: str | None = None
    actor: User | None = None
    created_at: Time | None = None
    committer: _Committer | None = None
    label: Label | None = None

    def to_happening(self) -> TimelineEntry | None:
        source = f"a {self.event} event in GitHub's timeline"
        if self.event == "commented":
            return _comment_entry(parse(Comment, dict(self), source).to_text(TextKind.COMMENT))
        if self.event == "reviewed":
            review = parse(Review, dict(self), source).to_text()
            return _comment_entry(review) if review else None
        if self.committer:
            return TimelineEntry(kind="committed", actor=None, at=self.committer.date)
        if not (self.event and self.created_at):
            return None
        label = self.label.name.lower() if self.label else ""
        return TimelineEntry(kind=self.event, actor=login_of(self.actor), at=self.created_at, label=label)


def _comment_entry(text: Text) -> TimelineEntry:
    return TimelineEntry(kind="commented", actor=text.author, at=text.created_at, text=text)


class Backlog:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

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
        return issue.to_listed()

    async def timeline(self, item: ItemSummary) -> list[TimelineEntry]:
        """List an item's comments, reviews, commits and other timeline entries."""
        session = self._session
        timeline = await read_all(session, _Entry, session.path("issues", item.number, "timeline"))
        found = [happening for entry in timeline if (happening := entry.to_happening())]
        if item.is_pull:
            on_code = await read_all(session, Comment, session.path("pulls", item.number, "comments"))
            found += [_comment_entry(comment.to_text(TextKind.CODE_COMMENT)) for comment in on_code]
        return found

    async def _list(self, **filters: str) -> list[ItemSummary]:
        url = self._session.path("issues")
        issues = await read_all(self._session, _Issue, url, sort="created", direction="asc", **filters)
        return [issue.to_listed() for issue in issues]
