"""The plugin's table. After a change here, `prowbot db revision security` writes the migration."""

from datetime import datetime

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped

from prowbot.api import Record


class Review(Record, kw_only=True):
    """A pull request's latest security review."""

    __tablename__ = "security_reviews"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    revision: Mapped[int]
    cleared: Mapped[bool]
    reviewer: Mapped[str]
    note: Mapped[str]
    at: Mapped[datetime]
