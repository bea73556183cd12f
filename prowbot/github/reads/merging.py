"""Reads what a merge rests on: every check of a commit, what a branch requires, reviews and blocking issues."""

import asyncio

from pydantic import BaseModel

from prowbot.github.decoding import dig
from prowbot.github.messages import GRAPHQL, Request
from prowbot.github.paging import read_all, read_all_under
from prowbot.github.payloads import Issue
from prowbot.github.reads.checks import Checks
from prowbot.github.reports import CheckRunReport, StatusReport, WorkflowReport
from prowbot.github.session import RepoSession
from prowbot.model.checks import Check, MergeRules
from prowbot.model.errors import Forbidden, Gone, Unavailable

_REVIEW_DECISION = (
    "query($owner: String!, $name: String!, $number: Int!) "
    "{ repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewDecision } } }"
)


class _Required(BaseModel):
    context: str
    integration_id: int | None = None


class _Parameters(BaseModel):
    required_status_checks: list[_Required] = []


class _Rule(BaseModel):
    type: str = ""
    ruleset_id: int | None = None
    parameters: _Parameters | None = None


class _Ruleset(BaseModel):
    current_user_can_bypass: str = "never"


class Merging:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def checks(self, sha: str) -> tuple[Check, ...]:
        """Every report that GitHub lists, even those of workflow runs that later ones have replaced."""
        session = self._session
        statuses, runs, workflows = await asyncio.gather(
            read_all_under("statuses", session, StatusReport, session.path("commits", sha, "status")),
            read_all_under("check_runs", session, CheckRunReport, session.path("commits", sha, "check-runs")),
            self._workflows(sha),
        )
        reports: list[StatusReport | CheckRunReport | WorkflowReport] = [*statuses, *runs, *workflows]
        return tuple(report.to_check() for report in reports)

    @property
    def own_app(self) -> int | None:
        """The id by which GitHub's rules name the bot, or None if it is no App."""
        return self._session.app.id if self._session.app else None

    async def rules(self, branch: str) -> MergeRules:
        protected, rules = await asyncio.gather(Checks(self._session).protected_checks(branch), self._rules(branch))
        checks = [check for rule in rules if rule.parameters for check in rule.parameters.required_status_checks]
        required = protected | {(check.context, check.integration_id) for check in checks}
        bypasses = [await self._may_bypass(rule) for rule in rules if rule.type == "merge_queue"]
        return MergeRules(
            required=frozenset(name for name, _ in required),
            tied=frozenset((name, app) for name, app in required if app and app > 0),  # -1 stands for any App
            has_merge_queue=not all(bypasses),
        )

    async def reviews_approve(self, number: int) -> bool | None:
        """Return GitHub's own decision, which REST does not tell.

        It makes none where the branch requires no reviews (abcxyz/github-metrics-aggregator#224).
        """
        owner, _, name = self._session.repo.partition("/")
        body = {"query": _REVIEW_DECISION, "variables": {"owner": owner, "name": name, "number": number}}
        response = await self._session.send(Request("POST", GRAPHQL, body))
        if (pull := dig(response.data, "data", "repository", "pullRequest")) is None:
            raise Unavailable(f"GitHub did not say whether #{number} has approving reviews")
        decision = dig(pull, "reviewDecision")
        return None if decision is None else decision == "APPROVED"

    async def open_issues_with(self, label: str) -> dict[int, str]:
        """Their titles, by number. Unlike a search, this list does not lag."""
        issues = await read_all(self._session, Issue, self._session.path("issues"), state="open", labels=label)
        return {issue.number: issue.title for issue in issues if issue.pull_request is None}

    async def _workflows(self, sha: str) -> list[WorkflowReport]:
        url = self._session.path("actions", "runs")
        try:
            return await read_all_under("workflow_runs", self._session, WorkflowReport, url, head_sha=sha)
        except Gone:  # an Enterprise Server without Actions
            return []

    async def _may_bypass(self, rule: _Rule) -> bool:
        if rule.ruleset_id is None:
            return False
        try:
            ruleset = await self._session.get(_Ruleset, self._session.path("rulesets", rule.ruleset_id))
        except (Forbidden, Gone):
            return False
        return ruleset.current_user_can_bypass != "never"

    async def _rules(self, branch: str) -> list[_Rule]:
        try:
            return await read_all(self._session, _Rule, self._session.path("rules", "branches", *branch.split("/")))
        except (Forbidden, Gone):  # a plan or a server without rulesets
            return []
