"""An item's history as plugins adopt it."""

from collections.abc import Iterator
from dataclasses import dataclass

from prowbot.engine.commands.parser import Match, Parser, command_lines
from prowbot.model.events import EventOrder, Origin
from prowbot.model.items import History, Item, Text


@dataclass(frozen=True, slots=True)
class AdoptionHistory:
    item: Item  # as it was before the event that made it known to us
    revision: int
    history: History
    bots: frozenset[str]  # our login, and `previous_bots`
    _parser: Parser
    _live: Origin  # of that event, whose commands run as usual

    def texts(self, with_description: bool = False) -> Iterator[tuple[Text, list[Match]]]:
        """What others wrote, oldest first, each with its commands. Edited text reads as it does today."""
        for text in (*([Text.describing(self.item)] if with_description else []), *self.history.texts):
            if text.author not in self.bots and (text.kind, text.id) != (self._live.text_kind, self._live.text_id):
                readings = map(self._parser.read, command_lines(text.body))
                yield text, [reading for reading in readings if isinstance(reading, Match)]

    def added(self, label: str) -> Origin | None:
        """Who last added a label, and when."""
        for change in reversed(self.history.label_changes):
            if change.added and change.label.lower() == label.lower():
                return Origin(actor=change.actor, stamp=EventOrder(change.at), url=self.item.url)
        return None

    def moved_after(self, origin: Origin) -> bool:
        """As far as the history shows: it dates a plain push by its commits, and their author chooses that date."""
        return self.history.moved_at is not None and self.history.moved_at > origin.stamp.at
