"""Reads what a pull request changes."""

import hashlib
import re
from dataclasses import dataclass

from pydantic import BaseModel

from prowbot.github.paging import read_all
from prowbot.github.reads.commits import CommitRow, ListedCommit
from prowbot.github.session import RepoSession
from prowbot.model.items import ChangedFile

MAX_COMPARED_FILES = 300  # GitHub's: "Compare two commits"

_LINE_NUMBERS = re.compile(r"^@@ -[\d,]+ \+[\d,]+ @@", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class FileList:
    files: tuple[ChangedFile, ...]
    is_of_head: bool  # False if it is another commit's, or does not show whose it is


@dataclass(frozen=True, slots=True)
class Comparison:
    """What a head adds to a base. GitHub cuts both lists short."""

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
    commits: list[CommitRow]
    total_commits: int


def _digest(patch: str) -> str:
    return hashlib.sha256(patch.encode()).hexdigest()


class Diffs:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def files(self, number: int, head_sha: str) -> FileList:
        """List up to 3,000 of a pull request's files. The route takes no commit, so each row's link is checked.

        A removed file's link may name the base, where the file still exists, so it cannot disprove the list.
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
