"""How far the sweeps have got. A cursor moves only in the transaction that queues what its sweep has found."""

from datetime import datetime

from sqlalchemy import JSON, Connection, PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import ItemRef, Record, Save
from prowbot.db.records import load_records

ALL = "*"  # the cursor of the search for repositories


class Cursor(Record, kw_only=True):
    __tablename__ = "resync_cursors"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    since: Mapped[datetime]  # it stands still while nothing changes, so that the request stays the same and gets a 304
    swept_at: Mapped[datetime]
    tips: Mapped[dict[str, str | None]] = mapped_column(JSON, default_factory=dict)  # by base branch
    waiting: Mapped[str] = mapped_column(default="[]")  # the visits that were over the limit
    listed_for: Mapped[str] = mapped_column(default="")  # the config version under which all open pulls were listed

    def save_for(self, repo: str) -> Save:
        return Save(self, ref=ItemRef(repo, 0))


def load_cursor(connection: Connection, repo: str) -> Cursor | None:
    return next(iter(load_records(connection, Cursor, ItemRef(repo, 0))), None)
