"""The `tide.context_options` section. `merge.requirements` works out what it means for a branch."""

from collections.abc import Iterable, Iterator

from pydantic import Field

from prowbot.api import ByScope, Options, Pattern
from prowbot.config import for_name
from prowbot.config.reader import Node, Reader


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
        org_name, _, name = repo.partition("/")
        orgs = for_name(self.orgs, org_name)
        repos = [each for org in orgs for each in for_name(org.repos, name)]
        return [self, *orgs, *repos, *(each.branches[branch] for each in repos if branch in each.branches)]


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
    for narrower in _below(level, reader):
        warn_of_conflicts(narrower, reader, required, optional)


def _below(level: Node, reader: Reader) -> Iterator[Node]:
    for key in ("orgs", "repos", "branches"):
        yield from reader.entries(level.child(key)).values()
