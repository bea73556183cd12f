"""What a pool and its pull requests say to each other, and the slow work of both."""

from dataclasses import dataclass
from datetime import datetime

from prowbot.api import Event
from prowbot.config.jobs import Job


@dataclass(frozen=True, slots=True, kw_only=True)
class MergePermitted(Event, tag="tide.merge_permitted"):
    """A pool has one such ticket out at a time."""

    permit_id: str
    expires_at: datetime
    head_sha: str
    base_ref: str
    base_sha: str | None  # on which it was tested; None where any will do
    proof: str
    tries: int = 0
    bug: str | None = None  # the bug that has been asked about since the ticket was given
    bug_standing: str | None = None  # what that read found
    bug_failed: bool = False  # Bugzilla gave no answer


@dataclass(frozen=True, slots=True, kw_only=True)
class RetestOnBase(Event, tag="tide.retest_on_base"):
    head_sha: str
    base_ref: str
    base_sha: str
    jobs: tuple[Job, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class SetAside(Event, tag="tide.set_aside"):
    head_sha: str
    why: str
    remedy: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FailedInBatch(Event, tag="tide.failed_in_batch"):
    head_sha: str
    failed: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class RecheckBlockers(Event, tag="tide.recheck_blockers"):
    afresh: bool = False  # with its checks read again


@dataclass(frozen=True, slots=True, kw_only=True)
class MergeEnded(Event, tag="tide.merge_ended"):
    """With neither a commit nor a refusal, it did not merge and may be tried again."""

    permit_id: str
    head_sha: str
    base_ref: str
    merge_sha: str | None = None
    refusal: str | None = None
