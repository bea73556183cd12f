"""What happened to an issue or pull request before prowbot first saw it."""

from collections.abc import Iterator
from dataclasses import dataclass

from prowbot.engine.commands.parser import Match, Parser, command_lines
from prowbot.model.events import EventOrder, Origin
from prowbot.model.items import History, Item, Text

NOTIFIER_HEADING = "[APPROVALNOTIFIER]"


@dataclass(frozen=True, slots=True)
class AdoptionHistory:
    """The history of an item that prowbot did not see being opened. An `adopt` handler restores rows from it."""

    item: Item  # as it was before the event that led to its adoption
    revision: int
    history: History
    bots: frozenset[str]  # the bot's login, and `previous_bots`
    _parser: Parser
    _live: Origin  # the origin of that event; its commands run as usual, so `texts` leaves its text out

    def texts(self, with_description: bool = False) -> Iterator[tuple[Text, list[Match]]]:
        """Yield people's comments and reviews as they read today, oldest first, each with its commands."""
        for text in (*([Text.from_description(self.item)] if with_description else []), *self.history.texts):
            if text.author not in self.bots and (text.kind, text.id) != (self._live.text_kind, self._live.text_id):
                readings = map(self._parser.read, command_lines(text.body))
                yield text, [reading for reading in readings if isinstance(reading, Match)]

    def added(self, label: str) -> Origin | None:
        """Return who last added a label, and when."""
        for change in reversed(self.history.label_changes):
            if change.added and change.label.lower() == label.lower():
                return Origin(actor=change.actor, stamp=EventOrder(change.at), url=self.item.url)
        return None

    def moved_after(self, origin: Origin) -> bool:
        """Say whether the history shows a later change of head or base.

        GitHub dates a plain push by its commits, and their author chooses that date.
        """
        return self.history.moved_at is not None and self.history.moved_at > origin.stamp.at

    def approval_notifiers(self) -> list[Text]:
        """Return the comments that look like Prow's approval comment. Anyone can write one, so they prove nothing."""
        return [text for text in self.history.texts if text.body.upper().startswith(NOTIFIER_HEADING)]

    def may_be_prow(self, login: str) -> bool:
        """Say whether a login is this bot, one of `previous_bots`, or seems to be the Prow that ran here before."""
        wrote_notifier = any(notifier.author == login for notifier in self.approval_notifiers())
        return login in self.bots or (wrote_notifier and login != self.item.author)
