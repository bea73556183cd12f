"""The audit log: each request or decision, who made it, and its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import Connection

from prowbot.db.statements import append
from prowbot.db.tables import AuditRow
from prowbot.model.items import ItemRef


class AuditResult(StrEnum):
    DONE = "done"
    REFUSED = "refused"
    PLANNED = "planned"  # a write that went into the outbox
    WITHHELD = "withheld"  # a write that shadow mode kept back
    FAILED = "failed"


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditEntry:
    subject: str
    outcome: AuditResult
    detail: str = ""
    actor: str | None = None
    plugin: str | None = None
    url: str | None = None


def save_audit_entries(
    connection: Connection,
    ref: ItemRef,
    entries: Sequence[AuditEntry],
    at: datetime,
    head_sha: str | None = None,
    delivery: str | None = None,
) -> None:
    shared = {"at": at, "repo": ref.repo, "number": ref.number, "head_sha": head_sha, "delivery": delivery}
    for entry in entries:
        append(connection, AuditRow, {name: getattr(entry, name) for name in AuditEntry.__slots__} | shared)
