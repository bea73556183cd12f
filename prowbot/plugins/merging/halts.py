"""What stops all merges into a branch: an admin's pause, or an open blocker issue."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import partial

from sqlalchemy import Connection, bindparam, select
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.db.base import Base
from prowbot.db.prepared import Prepared
from prowbot.engine.cache import Cache
from prowbot.github import Reader

Titles = dict[int, str]

_BRANCH = re.compile(r"""\bbranch:\s*(?:"([^"]*)"|([\w./-]+))""", re.IGNORECASE)


class Pause(Base):
    __tablename__ = "merge_pauses"

    repo: Mapped[str] = mapped_column(primary_key=True)
    branch: Mapped[str] = mapped_column(primary_key=True)
    by: Mapped[str]
    reason: Mapped[str]
    at: Mapped[datetime]


_pauses = Pause.__table__
_LOAD_PAUSE = Prepared(select(_pauses).filter_by(repo=bindparam("repo"), branch=bindparam("branch")))


def load_pause(connection: Connection, repo: str, branch: str) -> Pause | None:
    for row in _LOAD_PAUSE.rows(connection, {"repo": repo, "branch": branch}):
        return Pause(**dict(zip(_pauses.columns.keys(), row, strict=True)))
    return None


def issues_key(repo: str, label: str) -> str:
    return f"blocker issues {repo} {label}"


async def blocker_issues(cache: Cache, github: Reader, repo: str, label: str, afresh: bool = False) -> Titles:
    read = cache.fresh if afresh else cache.recent
    return await read(issues_key(repo, label), Titles, partial(github.merging.open_issues_with, label))


def blocking(issues: Mapping[int, str], branch: str) -> list[int]:
    """`branch:NAME` in a title limits the issue to the branches so named."""
    return [number for number, title in sorted(issues.items()) if branch in (_branches_in(title) or {branch})]


def _branches_in(title: str) -> set[str]:
    return {quoted or plain.rstrip(".") for quoted, plain in _BRANCH.findall(title)}
