"""Whether a pull request is approved, and why, as data. The label and the notifier both show this one result."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.api import Record
from prowbot.model.stored import from_json, to_json
from prowbot.owners import Coverage
from prowbot.plugins.review.entries import Cause, Entry


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval:
    login: str
    cause: Cause
    at: datetime
    head_sha: str | None
    url: str | None

    @classmethod
    def of(cls, entry: Entry) -> "Approval":
        return cls(login=entry.subject or "", cause=entry.cause, at=entry.at, head_sha=entry.head_sha, url=entry.url)


@dataclass(frozen=True, slots=True, kw_only=True)
class IssueRule:
    linked: int | None = None
    waived_by: tuple[str, ...] = ()

    @property
    def holds(self) -> bool:
        return self.linked is not None or bool(self.waived_by)


@dataclass(frozen=True, slots=True, kw_only=True)
class Unreviewed:
    """Files that may have changed since they were approved, and the people who can review them."""

    files: tuple[str, ...]
    people: tuple[str, ...]
    needs_approver: bool  # they are OWNERS files or the aliases


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    head_sha: str
    base_ref: str
    base_sha: str | None = field(compare=False)  # a commit whose OWNERS files give this result
    coverage: Coverage
    approvals: tuple[Approval, ...]
    all_files_listed: bool
    issue: IssueRule | None = None  # only under `issue_required`
    override: Approval | None = None
    lapsed: tuple[Approval, ...] = ()  # the withdrawals by a push, a new base or a deletion that nobody has answered
    unreviewed: tuple[Unreviewed, ...] | None = None  # None in a verdict that was stored before we checked this

    @property
    def earned(self) -> bool:
        return self.coverage.approved and self.all_files_listed and (self.issue is None or self.issue.holds)

    @property
    def approved(self) -> bool:
        return self.earned or self.override is not None

    @property
    def covers_diff(self) -> bool:
        """Whether it is approved as it stands now. A merge or an apply needs this, as `approved` outlasts a push."""
        return self.override is not None or (self.earned and self.unreviewed == ())

    @property
    def counted(self) -> frozenset[str]:
        """Those whose approval covers a file."""
        return frozenset(login for area in self.coverage.areas for login in area.approved_by)


class KeptVerdict(Record, kw_only=True):
    """A pull request's latest verdict. Nothing changes it after the merge."""

    __tablename__ = "verdicts"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    approved: Mapped[bool]
    judged_at: Mapped[datetime]
    merged_at: Mapped[datetime | None] = mapped_column(default=None)
    data: Mapped[str]

    @classmethod
    def of(cls, verdict: Verdict, judged_at: datetime) -> "KeptVerdict":
        return cls(approved=verdict.approved, judged_at=judged_at, data=to_json(verdict, Verdict))

    @property
    def verdict(self) -> Verdict:
        verdict: Verdict = from_json(self.data, Verdict)
        return verdict


def linked_issue(description: str, org: str) -> int | None:
    """Like Prow, this does not check that the issue exists."""
    link = rf"(?<![\w-]){re.escape(org)}/[\w.-]{{1,100}}/issues/"
    found = re.search(rf"(?:{link}|#)(\d{{1,10}})\b", description, re.IGNORECASE)
    return int(found[1]) if found else None
