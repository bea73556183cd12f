"""How anything wakes a merge pool."""

from dataclasses import dataclass

from prowbot.engine.tasks.task import Task, WorkerPool


@dataclass(frozen=True, slots=True)
class AdvancePool(Task, tag="tide.advance_pool"):
    """Take the next step for one branch, whatever that is."""

    repo: str
    branch: str

    pool = WorkerPool("merge pools", size=4)

    @property
    def lane(self) -> str:
        return f"{self.repo} {self.branch}"
