"""Reads the commits of a pull request and the files that it changes."""

import hashlib
import re
from dataclasses import dataclass
from http import HTTPStatus

from pydantic import BaseModel

from prowbot.github.payloads import WithSha
from prowbot.github.session import ReaderTopic, read_all
from prowbot.model.errors import NotYet
from prowbot.model.items import ChangedFile, Item, State

MAX_LISTED_COMMITS = 250  # the most commits that GitHub lists for a pull request

MAX_COMPARED_FILES = 300  # the most files that GitHub's "Compare two commits" lists

_LINE_NUMBERS = re.compile(r"^@@ -[\d,]+ \+[\d,]+ @@", re.MULTILINE)


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedCommit:
    """A commit of a pull request. `author` is a login, or None if the author's address belongs to no account."""

    sha: str
    parents: tuple[str, ...]
    message: str
    author: str | None


class _Account(BaseModel):
    login: str | None = None  # an unknown author can be an empty object as well as null


class _CommitDetails(BaseModel):
    message: str


class _Commit(BaseModel):
    sha: str
    parents: list[WithSha]
    commit: _CommitDetails
    author: _Account | None = None

    def to_listed(self) -> ListedCommit:
        return ListedCommit(
            sha=self.sha,
            parents=tuple(parent.sha for parent in self.parents),
            message=self.commit.message,
            author=self.author.login.lower() if self.author and self.author.login else None,
        )


class _TimelineEvent(BaseModel):
    event: str | None = None
    commit_id: str | None = None


class Commits(ReaderTopic):
    async def of_pull(self, number: int) -> tuple[ListedCommit, ...]:
        """List the commits of the pull request's current head, up to `MAX_LISTED_COMMITS`."""
        commits = await read_all(self._session, _Commit, self._session.path("pulls", number, "commits"))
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
        for event in await read_all(
            self._session, _TimelineEvent, self._session.path("issues", item.ref.number, "timeline")
        ):
            if event.event == "merged" and event.commit_id:
                return event.commit_id
        raise NotYet(f"GitHub does not say as which commit {item.ref} was merged", HTTPStatus.NOT_FOUND)


@dataclass(frozen=True, slots=True)
class FileList:
    files: tuple[ChangedFile, ...]
    is_of_head: bool  # False if the list is of another commit, or does not show which


@dataclass(frozen=True, slots=True)
class Comparison:
    """The files and commits that a head adds to a base. GitHub may cut both lists short."""

    files: tuple[ChangedFile, ...]
    commits: tuple[ListedCommit, ...]
    total_commits: int

    @property
    def has_all_files(self) -> bool:
        return len(self.files) < MAX_COMPARED_FILES


class _File(BaseModel):
    filename: str
    status: str
    previous_filename: str | None = None
    sha: str | None = None
    additions: int = 0
    deletions: int = 0
    patch: str | None = None
    contents_url: str | None = None

    @property
    def commit(self) -> str | None:
        _, found, commit = (self.contents_url or "").rpartition("?ref=")
        return commit if found else None

    def to_changed_file(self) -> ChangedFile:
        return ChangedFile(
            path=self.filename,
            status=self.status,
            previous_path=self.previous_filename if self.status == "renamed" else None,
            blob=self.sha,
            additions=self.additions,
            deletions=self.deletions,
            patch_digest=_digest(self.patch) if self.patch else None,
            edit_digest=_digest(_LINE_NUMBERS.sub("@@", self.patch)) if self.patch else None,
        )


class _Comparison(BaseModel):
    files: list[_File]
    commits: list[_Commit]
    total_commits: int


def _digest(patch: str) -> str:
    return hashlib.sha256(patch.encode()).hexdigest()


class Diffs(ReaderTopic):
    async def files(self, number: int, head_sha: str) -> FileList:
        """List up to 3,000 of a pull request's files. The route takes no commit, so each row's link is checked.

        A removed file's link may name the base, where the file still exists, so removed files are not checked.
        """
        rows = await read_all(self._session, _File, self._session.path("pulls", number, "files"))
        of_others = [row for row in rows if row.status != "removed" and row.commit not in (head_sha, None)]
        is_of_head = not of_others and any(row.commit == head_sha for row in rows)
        return FileList(tuple(row.to_changed_file() for row in rows), is_of_head)

    async def compare(self, base_sha: str, head_sha: str) -> Comparison:
        """Compare a head with the point where it left a base. The two commits fix the answer, so it cannot lag."""
        url = self._session.path("compare", f"{base_sha}...{head_sha}")
        found = await self._session.get(_Comparison, url, revalidate=False)
        files = tuple(row.to_changed_file() for row in found.files)
        return Comparison(files, tuple(row.to_listed() for row in found.commits), found.total_commits)
