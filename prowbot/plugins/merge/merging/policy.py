"""Which statuses and checks a branch's pull requests need, apart from those of jobs."""

from dataclasses import dataclass

from prowbot.config import Config
from prowbot.formats.patterns import Pattern
from prowbot.plugins.merge.merging.options import TIDE
from prowbot.plugins.merge.merging.protection import BRANCH_PROTECTION


@dataclass(frozen=True, slots=True)
class ContextPolicy:
    required: frozenset[str] = frozenset()
    required_if_present: frozenset[str] = frozenset()
    optional: frozenset[str] = frozenset()
    optional_patterns: tuple[Pattern, ...] = ()
    skip_unknown: bool = False
    requires_manual_jobs: bool = False  # `require_manually_triggered_jobs`, under `from-branch-protection`

    def is_optional(self, name: str) -> bool:
        """Whether the config calls it optional. Required wins, and `skip_unknown` is left to the caller."""
        if name in self.required or name in self.required_if_present:
            return False
        return name in self.optional or any(pattern.search(name) for pattern in self.optional_patterns)


def context_policy(config: Config, repo: str, branch: str) -> ContextPolicy:
    """Lists add up from the top to the branch, and the narrowest switch wins."""
    levels = config.options(TIDE, repo).context_options.levels(repo, branch)
    required = frozenset(name for level in levels for name in level.required_contexts)
    requires_manual_jobs = False
    if _narrowest([level.from_branch_protection for level in levels]):
        protection = config.options(BRANCH_PROTECTION, repo)
        required |= protection.contexts(repo, branch, config.jobs)
        requires_manual_jobs = protection.requires_manual_jobs(repo, branch)

    return ContextPolicy(
        required=required,
        required_if_present=frozenset(name for level in levels for name in level.required_if_present) - required,
        optional=frozenset(name for level in levels for name in level.optional_contexts),
        optional_patterns=tuple(pattern for level in levels for pattern in level.optional_patterns),
        skip_unknown=_narrowest([level.skip_unknown for level in levels]),
        requires_manual_jobs=requires_manual_jobs,
    )


def _narrowest(switches: list[bool | None]) -> bool:
    return next((switch for switch in reversed(switches) if switch is not None), False)
