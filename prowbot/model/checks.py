"""What GitHub knows about the testing of a commit: statuses, check runs and runs of Actions workflows."""

from dataclasses import dataclass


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
