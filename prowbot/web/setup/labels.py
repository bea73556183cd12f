"""Creates the labels that a repository's plugins use. Those that it has already stay as they are."""

from prowbot.config import Config
from prowbot.config.labels import shipped_labels
from prowbot.github import GitHub
from prowbot.model.repos import Label

# By the start of their names.
_USED_BY = {
    "approve": ("approved",),
    "hold": ("do-not-merge/hold",),
    "label": ("kind/bug", "kind/feature", "kind/cleanup", "kind/documentation"),
    "lgtm": ("lgtm",),
    "lifecycle": ("lifecycle/",),
    "size": ("size/",),
    "trigger": ("needs-ok-to-test", "ok-to-test"),
    "wip": ("do-not-merge/work-in-progress",),
}


def wanted_labels(config: Config, repo: str) -> list[Label]:
    starts = tuple(start for plugin in config.plugins_for(repo) for start in _USED_BY.get(plugin, ()))
    entries = [entry for entry in shipped_labels().entries_for(repo).values() if entry.name.startswith(starts)]
    return [label for entry in entries if (label := config.label_look(repo, entry.name))]


async def create_labels(config: Config, github: GitHub, repo: str) -> int:
    labels = await github.admin.labels(repo)
    defined = {label.name.lower() for label in await labels.defined()}
    missing = [label for label in wanted_labels(config, repo) if label.name.lower() not in defined]
    for label in missing:
        await labels.create(label)
    return len(missing)
