"""What GitHub knows about the testing of a commit: statuses, check runs and runs of Actions workflows."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


@dataclass(frozen=True, slots=True)
class Status:
    context: str
    state: str  # "pending", "success", "failure" or "error"
    description: str


@dataclass(frozen=True, slots=True)
class CheckRun:
    name: str
    failed: bool  # it has ended, in a way that would not satisfy branch protection


@dataclass(frozen=True, slots=True)
class WorkflowRun:
    id: int
    name: str
    failed: bool  # never while it runs or awaits approval
    awaits_approval: bool


class Source(StrEnum):
    STATUS = "status"
    CHECK_RUN = "check_run"
    WORKFLOW = "workflow"


class CheckState(StrEnum):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"

    @classmethod
    def of_status(cls, state: str) -> "CheckState":
        return {"success": cls.PASSED, "pending": cls.PENDING}.get(state, cls.FAILED)


@dataclass(frozen=True, slots=True)
class Check:
    """One report on a commit, of any of the three kinds."""

    source: Source
    name: str
    state: CheckState
    serial: int = 0  # higher for a later report of the same check
    url: str | None = None
    at: datetime | None = None
    identity: str = ""  # where the name does not tell one from another

    @property
    def key(self) -> str:
        return f"{self.source} {self.identity or self.name}"


def newest_checks(checks: Iterable[Check]) -> tuple[Check, ...]:
    return tuple({check.key: check for check in sorted(checks, key=lambda check: check.serial)}.values())
