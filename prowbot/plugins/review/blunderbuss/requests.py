"""Who has been asked for a review, so that nobody is asked twice and the work can be spread."""

from sqlalchemy import Connection, Index, PrimaryKeyConstraint, func, select
from sqlalchemy.orm import Mapped

from prowbot.api import Record


class ReviewRequest(Record, kw_only=True):
    __tablename__ = "review_requests"
    __table_args__ = (
        PrimaryKeyConstraint("repo", "number", "reviewer"),
        Index("open_review_requests", "open", "reviewer"),
    )

    reviewer: Mapped[str]
    open: Mapped[bool]  # our own choice, and since then not answered, withdrawn or closed


def open_requests(connection: Connection) -> dict[str, int]:
    """How many each person has, over all repositories."""
    query = select(ReviewRequest.reviewer, func.count()).where(ReviewRequest.open).group_by(ReviewRequest.reviewer)
    return {row[0]: row[1] for row in connection.execute(query)}
