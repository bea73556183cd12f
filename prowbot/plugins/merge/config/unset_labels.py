"""Finds the labels that `tide.queries` name and that no plugin would set."""

from collections.abc import Iterator

from prowbot.api import Config, entries_for, for_repo
from prowbot.engine.plugin.label_guard import OPTIONS as LABELS
from prowbot.plugins.merge.config.options import TIDE
from prowbot.plugins.triage.label import CATEGORIES
from prowbot.plugins.triage.require_matching_label import REQUIREMENTS


def required_but_unset(config: Config) -> dict[str, list[str]]:
    """Return each label that a query requires, with the scopes where no enabled plugin sets it."""
    gaps: dict[str, set[str]] = {}
    for query in config.options(TIDE, "*").queries:
        for scope in (*query.orgs, *query.repos):
            plugins = config.plugins_for(scope)
            for label in query.labels:
                if not any(plugins.intersection(setters_of(config, scope, each)) for each in label.split(",")):
                    gaps.setdefault(label, set()).add(scope)
    return {label: sorted(scopes) for label, scopes in sorted(gaps.items())}


def blocking_but_unset(config: Config) -> list[str]:
    """Return the labels that block a merge and that no plugin can set, enabled or not."""
    known, named = set[str](), set[str]()
    for query in config.options(TIDE, "*").queries:
        named.update(query.missing_labels)
        for scope in (*query.orgs, *query.repos):
            known |= {label for label in set(query.missing_labels) - known if any(setters_of(config, scope, label))}
    demanded = {each.missing_label.lower() for each in config.options(REQUIREMENTS, "*")}  # perhaps of one repository
    return sorted(label for label in named - known if label.lower() not in demanded)


def setters_of(config: Config, scope: str, label: str) -> Iterator[str]:
    """Yield the plugins that can set a label in a scope, if they are enabled there."""
    label = label.lower()
    if (declared := config.declared_labels.get(label)) and not declared.is_suggestion:
        yield declared.plugin
    options = config.options(LABELS, scope)
    restricted = (each.label for level in for_repo(options.restricted_labels, scope) for each in level)
    if label.partition("/")[0] in CATEGORIES or label in map(str.lower, (*options.additional_labels, *restricted)):
        yield "label"
    if any(each.missing_label.lower() == label for each in entries_for(config.options(REQUIREMENTS, scope), scope)):
        yield "require-matching-label"
