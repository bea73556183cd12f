"""Reads a commit's statuses and workflow runs, and which checks a branch requires."""

from pydantic import BaseModel

from prowbot.github.paging import read_all_under
from prowbot.github.payloads import Id
from prowbot.github.reports import PASSING
from prowbot.github.session import RepoSession
from prowbot.model.checks import Status, WorkflowRun


class _Status(BaseModel):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _WorkflowRun(BaseModel):
    id: Id
    name: str | None = None
    conclusion: str | None = None
    workflow_id: Id
    event: str

    def to_run(self) -> WorkflowRun:
        # GitHub shows such a run as completed. The status "waiting" is about a deployment's reviewers instead.
        waits = self.conclusion == "action_required"
        failed = self.conclusion not in (None, *PASSING) and not waits
        return WorkflowRun(self.id, self.name or "", failed=failed, awaits_approval=waits)


class _Check(BaseModel):
    context: str
    app_id: int | None = None


class _Required(BaseModel):
    enforcement_level: str | None = None
    contexts: list[str] = []
    checks: list[_Check] = []


class _Protection(BaseModel):
    required_status_checks: _Required | None = None


class _Branch(BaseModel):
    protection: _Protection | None = None


class Checks:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def statuses(self, sha: str) -> tuple[Status, ...]:
        """The latest of each context."""
        rows = await read_all_under("statuses", self._session, _Status, self._session.path("commits", sha, "status"))
        return tuple(Status(row.context, row.state, row.description or "", row.target_url) for row in rows)

    async def protected_checks(self, branch: str) -> set[tuple[str, int | None]]:
        """Return the checks that the branch's protection requires, each with the id of the App that it names, if any.

        This reads the branch's summary, which needs no admin right. Rulesets are not in it.
        """
        found = await self._session.get(_Branch, self._session.path("branches", *branch.split("/")))
        required = found.protection.required_status_checks if found.protection else None
        if required is None or required.enforcement_level == "off":
            return set()
        older = set(required.contexts) - {check.context for check in required.checks}
        checks = [*required.checks, *(_Check(context=name) for name in older)]
        return {(check.context, check.app_id) for check in checks}

    async def workflow_runs(self, sha: str) -> tuple[WorkflowRun, ...]:
        """The newest of each workflow and event, with this commit as its head."""
        url = self._session.path("actions", "runs")
        rows = await read_all_under("workflow_runs", self._session, _WorkflowRun, url, head_sha=sha)
        newest = {(row.workflow_id, row.event): row for row in sorted(rows, key=lambda row: row.id)}
        return tuple(row.to_run() for row in newest.values())
