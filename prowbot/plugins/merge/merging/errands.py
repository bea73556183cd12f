"""How anything wakes a merge pool."""

from dataclasses import dataclass

from prowbot.engine.tasks.task import Crew, Errand


@dataclass(frozen=True, slots=True)
class TendPool(Errand, tag="tide.advance_pool"):
    """Take the next step for one branch, whatever that is."""

    repo: str
    branch: str

    crew = Crew("merge pools", size=4)

    @property
    def lane(self) -> str:
        return f"{self.repo} {self.branch}"
