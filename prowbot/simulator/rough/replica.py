"""Copies of a repository's items and checks as they were a moment ago, for reads that lag."""

import copy
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from prowbot.simulator.github.check_records import CheckRun, WorkflowRun
from prowbot.simulator.github.records import Comment, Issue, Label, Pull, Repo, Review

LAGGING_FIELDS = ("issues", "comments", "statuses", "check_runs", "workflow_runs")
COPIED = frozenset({list, dict, Issue, Pull, Comment, Review, Label, CheckRun, WorkflowRun})


@dataclass(frozen=True)
class Snapshot:
    mark: int
    taken_at: datetime
    fields: dict[str, Any]

    def laid_over(self, repo: Repo) -> Repo:
        """The repository with these items and checks, and with its present name, branches and rights."""
        behind = copy.copy(repo)
        vars(behind).update(self.fields)
        return behind


class Replica:
    """Keeps a snapshot from before each recent change."""

    def __init__(self, max_lag: timedelta) -> None:
        self._max_lag = max_lag
        self._snapshots: dict[Repo, list[Snapshot]] = {}

    def take_snapshot(self, repo: Repo, mark: int, now: datetime) -> None:
        copies: dict[int, object] = {}
        fields = {name: _copy(getattr(repo, name), copies) for name in LAGGING_FIELDS}
        self._snapshots[repo] = [*self._since(repo, now - self._max_lag), Snapshot(mark, now, fields)]

    def snapshot_at(self, repo: Repo, moment: datetime) -> Snapshot | None:
        """The state at a recent moment, or None if it is still the present one."""
        return next(iter(self._since(repo, moment)), None)

    def catch_up(self, repo: Repo) -> None:
        self._snapshots.pop(repo, None)

    def _since(self, repo: Repo, moment: datetime) -> list[Snapshot]:
        return [snapshot for snapshot in self._snapshots.get(repo, []) if snapshot.taken_at > moment]


def _copy(value: Any, copies: dict[int, object]) -> Any:
    """A deep copy that shares accounts, repositories and commits, which `deepcopy` would copy too."""
    if isinstance(value, list):
        return [_copy(each, copies) if type(each) in COPIED else each for each in value]
    if isinstance(value, dict):
        return {key: _copy(each, copies) if type(each) in COPIED else each for key, each in value.items()}

    if id(value) not in copies:
        duplicate = copies[id(value)] = object.__new__(type(value))
        vars(duplicate).update(_copy(vars(value), copies))
    return copies[id(value)]
