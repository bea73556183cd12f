"""Creates the labels that a repository's plugins use. Those that it has already stay as they are."""

from prowbot.config import Config
from prowbot.github import GitHub
from prowbot.model.repos import Label


def wanted_labels(config: Config, repo: str) -> list[Label]:
    enabled = config.plugins_for(repo)
    used = [each.name for each in config.declared_labels.values() if each.plugin in enabled and not each.is_suggestion]
    return [label for name in used if (label := config.label_look(repo, name))]


async def create_labels(config: Config, github: GitHub, repo: str) -> int:
    labels = await github.admin.labels(repo)
    defined = {label.name.lower() for label in await labels.defined()}
    missing = [label for label in wanted_labels(config, repo) if label.name.lower() not in defined]
    for label in missing:
        await labels.create(label)
    return len(missing)
