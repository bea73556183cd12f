"""Reads a bug with its dependencies, and judges it for a branch."""

from collections.abc import Iterable

from prowbot.api import Config, Unavailable
from prowbot.model.bugs import Bug, NoBug
from prowbot.plugins.bugs.options import rules_for, rules_of_named_branches
from prowbot.plugins.bugs.rules import Bugs, Report, validate
from prowbot.trackers import Tracker


def require_tracker(tracker: Tracker | None) -> Tracker:
    if tracker is None:
        raise Unavailable("the bot has no Bugzilla to ask: its operator must set PROWBOT_BUGZILLA_URL")
    return tracker


async def with_dependencies(tracker: Tracker, bugs: Bugs) -> dict[str, Bug | NoBug]:
    wanted = {each for bug in _found(bugs.values()) for each in bug.depends_on} - bugs.keys()
    return {**(await tracker.bugs(sorted(wanted)) if wanted else {}), **bugs}


def report_on(bug: str, bugs: Bugs, config: Config, repo: str, branch: str) -> Report:
    others = {name: rules for name, rules in rules_of_named_branches(config, repo).items() if name != branch}
    return validate(bug, bugs, rules_for(config, repo, branch), others)


def _found(bugs: Iterable[Bug | NoBug]) -> list[Bug]:
    return [bug for bug in bugs if isinstance(bug, Bug)]
