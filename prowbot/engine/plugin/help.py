"""The help for plugins and commands, taken from their declarations, for the reference and the help page."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from prowbot.engine.plugin.declaration import Command, Plugin


@dataclass(frozen=True, slots=True)
class CommandHelp:
    synopsis: str
    aliases: tuple[str, ...]
    help: str
    who: str
    where: str

    @classmethod
    def of(cls, command: Command) -> "CommandHelp":
        syntax = command.syntax
        return cls(syntax.synopsis, syntax.aliases, command.help, command.allow.description, command.on.description)


@dataclass(frozen=True, slots=True)
class PluginHelp:
    plugin: str
    about: str
    entries: tuple[CommandHelp, ...]


def help_for(plugins: Iterable[Plugin], only: Collection[Command] | None = None) -> list[PluginHelp]:
    """Return the plugins' help in name order, with `only` these commands if any are given."""

    def entries(plugin: Plugin) -> tuple[CommandHelp, ...]:
        return tuple(CommandHelp.of(command) for command in plugin.commands if only is None or command in only)

    ordered = sorted(plugins, key=lambda plugin: plugin.name)
    return [PluginHelp(plugin.name, plugin.about, entries(plugin)) for plugin in ordered]


def search_help(plugins: Iterable[PluginHelp], search: str) -> list[PluginHelp]:
    """Keep the commands that match every word of the search. A plugin without commands is matched by its own help."""

    def has_words(*texts: str) -> bool:
        text = " ".join(texts).lower()
        return all(word in text for word in search.lower().split())

    found = []
    for each in plugins:
        entries = tuple(
            entry for entry in each.entries if has_words(each.plugin, entry.synopsis, *entry.aliases, entry.help)
        )
        if entries or (not each.entries and has_words(each.plugin, each.about)):
            found.append(replace(each, entries=entries))
    return found
