"""The sections that name required contexts: `tide.context_options`, and Prow's `branch-protection`.

`merge.requirements` works out what they mean for a branch. No protection is applied to GitHub.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field

from prowbot.api import ByScope, Options, Pattern, Shared
from prowbot.config import for_name
from prowbot.config.jobs import Jobs
from prowbot.config.reader import Node, Reader
from prowbot.plugins.merge.config.typos import note_full_names


class ContextOptions(Options):
    lacking_keys = "overwrite-pending-contexts"

    required_contexts: tuple[str, ...] = Field((), alias="required-contexts")
    """Statuses and checks that must exist and pass."""
    required_if_present: tuple[str, ...] = Field((), alias="required-if-present-contexts")
    """Statuses and checks that must pass if they exist."""
    optional_contexts: tuple[str, ...] = Field((), alias="optional-contexts")
    """Statuses and checks that are ignored, unless they are also required."""
    optional_patterns: tuple[Pattern, ...] = Field((), alias="optional-regex-contexts")
    """Like `optional-contexts`, as regular expressions."""
    skip_unknown: bool | None = Field(None, alias="skip-unknown-contexts")
    """Ignore statuses and checks that no rule names. Otherwise they must pass if they exist."""
    from_branch_protection: bool | None = Field(None, alias="from-branch-protection")
    """Also require the contexts in the `branch-protection` section."""


class RepoContexts(ContextOptions):
    branches: dict[str, ContextOptions] = {}


class OrgContexts(ContextOptions):
    repos: ByScope[RepoContexts] = {}


class AllContexts(ContextOptions):
    orgs: ByScope[OrgContexts] = {}
    """These options for an `ORG`, its `repos` and their `branches`. Lists add up; the narrowest switch wins."""

    def levels(self, repo: str, branch: str) -> list[ContextOptions]:
        """Return the options that apply to a branch, from the widest scope to the narrowest."""
        return [self, *_levels_under(self.orgs, repo, branch)]


def _levels_under(by_org: Mapping[str, Any], repo: str, branch: str) -> list[Any]:
    """Return the entries of `orgs`, their `repos` and their `branches` that apply to a branch, in that order."""
    org_name, _, name = repo.partition("/")
    orgs = for_name(by_org, org_name)
    repos = [each for org in orgs for each in for_name(org.repos, name)]
    return [*orgs, *repos, *(each.branches[branch] for each in repos if branch in each.branches)]


def narrowest(switches: Iterable[bool | None]) -> bool | None:
    """Return the last switch that is set, of switches ordered from the widest scope to the narrowest."""
    return next((switch for switch in reversed(list(switches)) if switch is not None), None)


def warn_of_conflicts(
    level: Node, reader: Reader, required: tuple[str, ...] = (), optional: tuple[Node, ...] = ()
) -> None:
    """Warn of contexts that are both required and optional. The keys of `level` must be the fields' names."""
    required += tuple(
        str(name.value) for key in ("required_contexts", "required_if_present") for name in level.child(key).items()
    )
    optional += tuple(level.child("optional_contexts").items())
    for name in optional:
        if name.value in required:
            message = f"`{name.value}` is both required and optional; it counts as required"
            reader.warn(Node(None, name.line, "tide.context_options"), message)
    for key in ("orgs", "repos", "branches"):
        for narrower in reader.entries(level.child(key)).values():
            warn_of_conflicts(narrower, reader, required, optional)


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
        scoped = _levels_under(self.orgs, repo, branch)
        levels = [self, *scoped]
        return levels if scoped and not narrowest(level.unmanaged for level in levels) else []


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
