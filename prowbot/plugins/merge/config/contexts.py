"""`tide.context_options`, as written. What it amounts to for a branch is in `policy`."""

from collections.abc import Iterator

from pydantic import Field

from prowbot.api import ByScope, Options, Pattern
from prowbot.config import for_name
from prowbot.config.reader import Node, Reader


class ContextOptions(Options):
    lacking_keys = "overwrite-pending-contexts"

    required_contexts: tuple[str, ...] = Field((), alias="required-contexts")
    """Statuses and checks that must exist and pass."""
    required_if_present: tuple[str, ...] = Field((), alias="required-if-present-contexts")
    """Those that must pass if they exist."""
    optional_contexts: tuple[str, ...] = Field((), alias="optional-contexts")
    """Those that are ignored, unless they are also required."""
    optional_patterns: tuple[Pattern, ...] = Field((), alias="optional-regex-contexts")
    """The same, as patterns."""
    skip_unknown: bool | None = Field(None, alias="skip-unknown-contexts")
    """Ignore those that nothing names. Otherwise they must pass if they exist."""
    from_branch_protection: bool | None = Field(None, alias="from-branch-protection")
    """Also require those in the `branch-protection` section."""


class RepoContexts(ContextOptions):
    branches: dict[str, ContextOptions] = {}


class OrgContexts(ContextOptions):
    repos: ByScope[RepoContexts] = {}


class AllContexts(ContextOptions):
    orgs: ByScope[OrgContexts] = {}
    """The same under `ORG`, its `repos` and their `branches`. Lists add up, and the narrowest switch wins."""

    def levels(self, repo: str, branch: str) -> list[ContextOptions]:
        """Widest first."""
        org_name, _, name = repo.partition("/")
        orgs = for_name(self.orgs, org_name)
        repos = [each for org in orgs for each in for_name(org.repos, name)]
        return [self, *orgs, *repos, *(each.branches[branch] for each in repos if branch in each.branches)]


def warn_of_conflicts(
    level: Node, reader: Reader, required: tuple[str, ...] = (), optional: tuple[Node, ...] = ()
) -> None:
    """`level` is tidied, so its keys are the fields' names."""
    required += tuple(
        str(name.value) for key in ("required_contexts", "required_if_present") for name in level.child(key).items()
    )
    optional += tuple(level.child("optional_contexts").items())
    for name in optional:
        if name.value in required:
            message = f"`{name.value}` is both required and optional; it counts as required"
            reader.warn(Node(None, name.line, "tide.context_options"), message)
    for narrower in _below(level, reader):
        warn_of_conflicts(narrower, reader, required, optional)


def _below(level: Node, reader: Reader) -> Iterator[Node]:
    for key in ("orgs", "repos", "branches"):
        yield from reader.entries(level.child(key)).values()
