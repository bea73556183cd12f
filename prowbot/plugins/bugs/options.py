"""The `bugzilla` sections of plugins.yaml and prowbot.yaml, and how a branch inherits its rules."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from pydantic import Field, PositiveInt

from prowbot.api import ByScope, Config, Duration, Options, Scopes, Shared
from prowbot.config import for_name
from prowbot.engine.state.cache import per_config
from prowbot.model.bugs import BugState
from prowbot.plugins.bugs.rules import BranchRules

T = TypeVar("T")


class StateOption(Options):
    status: str = ""
    resolution: str = ""


class BranchOptions(Options):
    exclude_defaults: bool | None = None
    """Ignore the rules that this entry would otherwise inherit."""
    validate_by_default: bool | None = None
    """Explain the title's syntax on pull requests that name no bug."""
    is_open: bool | None = None
    """With `true` the bug must be open, and with `false` it must be closed."""
    target_release: str | None = None
    """The release that the bug must target, and that clones get."""
    valid_states: tuple[StateOption, ...] | None = None
    """The states that the bug may be in, each as `{status, resolution}`. A key that is left out matches anything."""
    dependent_bug_states: tuple[StateOption, ...] | None = None
    """The states that the bug's dependencies may be in. There must be at least one dependency."""
    dependent_bug_target_releases: tuple[str, ...] | None = None
    """The releases that the bug's dependencies may target. There must be at least one dependency."""
    state_after_validation: StateOption | None = None
    """The state that a valid bug is moved to. That state counts as valid too."""
    state_after_merge: StateOption | None = None
    """The state that the bug is moved to once all its pull requests have merged."""
    state_after_close: StateOption | None = None
    """The state that the bug is moved to when its last pull request is closed unmerged. Needs `add_external_link`."""
    add_external_link: bool | None = None
    """Link the bug to the pull request."""
    allowed_groups: tuple[str, ...] | None = None
    """The groups whose private bugs may be described on GitHub. Unlike other lists, this one adds to its parents'."""
    enable_backporting: bool | None = None
    """Give a cherry-pick a clone of its parent's bug."""
    statuses: tuple[str, ...] | None = None
    """An older form of `valid_states`."""
    dependent_bug_statuses: tuple[str, ...] | None = None
    """An older form of `dependent_bug_states`."""
    dependent_bug_target_release: str | None = None
    """An older form of `dependent_bug_target_releases`."""
    status_after_validation: str | None = None
    """An older form of `state_after_validation`."""
    status_after_merge: str | None = None
    """An older form of `state_after_merge`."""

    def settings(self) -> dict[str, Any]:
        """Return what this entry sets, under the names and types of `BranchRules`."""
        releases = (self.dependent_bug_target_release,) if self.dependent_bug_target_release else None
        values = {field.name: getattr(self, field.name) for field in fields(BranchRules)} | {
            "exclude_defaults": self.exclude_defaults,
            "valid_states": _states(self.valid_states, self.statuses),
            "dependent_bug_states": _states(self.dependent_bug_states, self.dependent_bug_statuses),
            "dependent_bug_target_releases": _union(self.dependent_bug_target_releases, releases),
            "state_after_validation": _state(self.state_after_validation, self.status_after_validation),
            "state_after_merge": _state(self.state_after_merge, self.status_after_merge),
            "state_after_close": _state(self.state_after_close),
        }
        return {name: value for name, value in values.items() if value is not None}


Branches = dict[str, BranchOptions]


class RepoOptions(Options):
    branches: Branches = {}
    """Rules by branch for the repository, with the keys of `default`."""


class OrgOptions(Options):
    default: Branches = {}
    """Rules by branch for the organisation, with the keys of `default`."""
    repos: ByScope[RepoOptions] = {}
    """Rules for single repositories, by name without the organisation."""


class BugzillaOptions(Options):
    default: Branches = {}
    """Rules by branch: `"*"`, or an exact name."""
    orgs: ByScope[OrgOptions] = {}
    """Rules for single organisations, by name."""

    def levels(self, repo: str) -> list[Branches]:
        """Return the rules by branch that apply to a repository: global, then its org's, then its own."""
        org_name, _, repo_name = repo.lower().partition("/")
        orgs = for_name(self.orgs, org_name)
        repos = [each for org in orgs for each in for_name(org.repos, repo_name)]
        return [self.default, *(org.default for org in orgs), *(each.branches for each in repos)]


class RecheckOptions(Options):
    every: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(minutes=10)
    """How often the bugs of open pull requests are checked again."""
    max_changed_by_rules: PositiveInt = 50
    """How many verdicts one round of those checks may change because the rules have changed."""
    keep_verdicts: Scopes = ()
    """Orgs and repositories where a change of rules leaves verdicts as they are until the next push or refresh."""


OPTIONS = Shared("bugzilla", BugzillaOptions)
RECHECKS = Shared("bugzilla", RecheckOptions, file="prowbot.yaml")


@per_config
def rules_for(config: Config, repo: str, branch: str) -> BranchRules:
    """Return a branch's rules, including those that it inherits."""
    settings: dict[str, Any] = {}
    for level in config.options(OPTIONS, repo).levels(repo):
        own: dict[str, Any] = {}
        for key in ("*", branch):
            if key in level:
                own = _inherit(own, level[key].settings())
        settings = _inherit(settings, own)
    settings.pop("exclude_defaults", None)
    return BranchRules(**settings)


@per_config
def rules_of_named_branches(config: Config, repo: str) -> Mapping[str, BranchRules]:
    names = {name for level in config.options(OPTIONS, repo).levels(repo) for name in level} - {"*"}
    return {name: rules_for(config, repo, name) for name in sorted(names)}


def _inherit(parent: dict[str, Any], child: dict[str, Any]) -> dict[str, Any]:
    if child.get("exclude_defaults"):
        return child
    groups = {*parent.get("allowed_groups", ()), *child.get("allowed_groups", ())}
    return parent | child | {"allowed_groups": tuple(sorted(groups))}


def _state(state: StateOption | None, status: str | None = None) -> BugState | None:
    if state:
        return BugState(state.status, state.resolution)
    return BugState(status) if status else None


def _states(states: tuple[StateOption, ...] | None, statuses: tuple[str, ...] | None) -> tuple[BugState, ...] | None:
    return _union(
        None if states is None else tuple(BugState(each.status, each.resolution) for each in states),
        None if statuses is None else tuple(map(BugState, statuses)),
    )


def _union(first: tuple[T, ...] | None, second: tuple[T, ...] | None) -> tuple[T, ...] | None:
    return None if first is None and second is None else tuple(dict.fromkeys((*(first or ()), *(second or ()))))
