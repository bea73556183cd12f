"""Prow's `branch-protection` section, read only for the contexts that it requires. Nothing is applied to GitHub."""

from pydantic import Field

from prowbot.api import ByScope, Options, Shared
from prowbot.config import for_name
from prowbot.config.jobs import Jobs
from prowbot.config.reader import Node, Reader
from prowbot.plugins.merge.config.contexts import narrowest
from prowbot.plugins.merge.config.typos import note_full_names


class StatusChecks(Options):
    other_keys = "strict"

    contexts: tuple[str, ...] = ()
    """Required for a merge, where `tide.context_options` has `from-branch-protection`. The levels add up."""


class Protection(Options):
    other_keys = """
        enforce_admins restrictions required_pull_request_reviews required_linear_history allow_force_pushes
        allow_deletions exclude include require_signed_commits
    """

    protect: bool | None = None
    unmanaged: bool | None = None
    require_manually_triggered_jobs: bool | None = None
    required_status_checks: StatusChecks = StatusChecks()


class RepoProtection(Protection):
    branches: dict[str, Protection] = {}


class OrgProtection(Protection):
    repos: ByScope[RepoProtection] = {}


class BranchProtection(Protection):
    other_keys = f"{Protection.other_keys} allow_disabled_policies allow_disabled_job_policies"

    protect_tested_repos: bool = Field(False, alias="protect-tested-repos")
    """A branch with a required job counts as having `protect: true`."""
    protect_repos_with_optional_jobs: bool = False
    """With `protect-tested-repos`, an optional job is enough."""
    orgs: ByScope[OrgProtection] = {}
    """These options for an `ORG`, its `repos` and their `branches`. An unnamed organisation has no protection."""

    def contexts(self, repo: str, branch: str, jobs: Jobs) -> frozenset[str]:
        """Return the contexts that the section requires on a branch."""
        levels = self._levels(repo, branch)
        protect = narrowest(level.protect for level in levels)
        if protect is None and self.protect_tested_repos:
            own = [job for job in jobs.presubmits(repo) if job.runs_on(branch)]
            tested = any(job.required or self.protect_repos_with_optional_jobs for job in own)
            protect = tested or jobs.reads_in_repo(repo)
        return frozenset(name for level in levels if protect for name in level.required_status_checks.contexts)

    def requires_manual_jobs(self, repo: str, branch: str) -> bool:
        return bool(narrowest(level.require_manually_triggered_jobs for level in self._levels(repo, branch)))

    def _levels(self, repo: str, branch: str) -> list[Protection]:
        org_name, _, name = repo.partition("/")
        orgs = for_name(self.orgs, org_name)
        repos = [each for org in orgs for each in for_name(org.repos, name)]
        levels = [self, *orgs, *repos, *(each.branches[branch] for each in repos if branch in each.branches)]
        return levels if orgs and not narrowest(level.unmanaged for level in levels) else []


class ProtectionSection(Shared[BranchProtection]):
    def read(self, node: Node, reader: Reader) -> dict[str, BranchProtection]:
        note_full_names(node, reader)
        return super().read(node, reader)


BRANCH_PROTECTION = ProtectionSection(
    "branch-protection",
    BranchProtection,
    file="config.yaml",
    shape="Read only for the contexts that the merge queue requires. It is not applied to GitHub.",
)
