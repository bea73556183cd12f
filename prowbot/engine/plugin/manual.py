"""What the declarations say of each plugin and command, for the reference and the help page."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from prowbot.engine.plugin.declaration import Command, Plugin


@dataclass(frozen=True, slots=True)
class Entry:
    synopsis: str
    aliases: tuple[str, ...]
    help: str
    who: str
    where: str

    @classmethod
    def of(cls, command: Command) -> "Entry":
        syntax = command.syntax
        return cls(syntax.synopsis, syntax.aliases, command.help, command.allow.description, command.on.description)


@dataclass(frozen=True, slots=True)
class Chapter:
    plugin: str
    about: str
    entries: tuple[Entry, ...]


def chapters(plugins: Iterable[Plugin], only: Collection[Command] | None = None) -> list[Chapter]:
    def entries(plugin: Plugin) -> tuple[Entry, ...]:
        return tuple(Entry.of(command) for command in plugin.commands if only is None or command in only)

    ordered = sorted(plugins, key=lambda plugin: plugin.name)
    return [Chapter(plugin.name, plugin.about, entries(plugin)) for plugin in ordered]


def matching(manual: Iterable[Chapter], search: str) -> list[Chapter]:
    """The commands that have every word, and the plugins without commands that do."""

    def has_words(*texts: str) -> bool:
        text = " ".join(texts).lower()
        return all(word in text for word in search.lower().split())

    found = []
    for chapter in manual:
        entries = tuple(
            entry for entry in chapter.entries if has_words(chapter.plugin, entry.synopsis, *entry.aliases, entry.help)
        )
        if entries or (not chapter.entries and has_words(chapter.plugin, chapter.about)):
            found.append(replace(chapter, entries=entries))
    return found
