"""The rows of the ledger."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Record, TextKind
from prowbot.db.base import Serial
from prowbot.model.events import EventOrder


class Kind(StrEnum):
    HOLD = "hold"
    LGTM = "lgtm"
    APPROVAL = "approval"
    OVERRIDE = "override"  # `approved`, set by hand


class Cause(StrEnum):
    COMMAND = "command"
    REVIEW = "review"
    DISMISSAL = "dismissal"
    RETRACTION = "retraction"  # the comment with the command was deleted, or the command edited out
    LABEL = "label"
    AUTHORSHIP = "authorship"
    PUSH = "push"
    NEW_BASE = "new_base"
    LOST_ACCESS = "lost_access"
    SAME_TREE = "same_tree"  # this and the next two carry an lgtm over a push
    SAME_DIFF = "same_diff"
    TRUSTED_AUTHOR = "trusted_author"


class Entry(Record, kw_only=True):
    __tablename__ = "ledger"
    __table_args__ = (Index("ledger_by_item", "repo", "number"),)

    id: Mapped[Serial] = mapped_column(default=None)
    kind: Mapped[Kind]
    granted: Mapped[bool]
    subject: Mapped[str | None]  # whose grant it is; a withdrawal with none ends everyone's
    actor: Mapped[str | None]
    cause: Mapped[Cause]
    adopted: Mapped[bool] = mapped_column(default=False)  # read from the history, not seen as it happened
    at: Mapped[datetime]  # by GitHub's clock
    recorded_at: Mapped[datetime]
    text_kind: Mapped[TextKind | None]
    text_id: Mapped[int]
    by_edit: Mapped[bool]
    url: Mapped[str | None]
    head_sha: Mapped[str | None]  # None for an adopted approval that may be of an earlier commit
    revision: Mapped[int]
    note: Mapped[str] = mapped_column(default="")
    waives_issue: Mapped[bool] = mapped_column(default=False)
    fingerprint: Mapped[str | None] = mapped_column(default=None)  # of the diff that was granted for
    subject_id: Mapped[int | None] = mapped_column(default=None)  # the account ids, which old rows lack
    actor_id: Mapped[int | None] = mapped_column(default=None)
    base_sha: Mapped[str | None] = mapped_column(default=None)  # the base branch's tip when an approval was given

    @property
    def stamp(self) -> EventOrder:
        return EventOrder(self.at) if self.by_edit else EventOrder(self.at, self.text_kind, self.text_id)
