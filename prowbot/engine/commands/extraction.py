"""Finds the commands in a webhook's text, and makes sure that none runs twice.

Each command has an identity, a hash of its words. The table `commands` holds each text's handled identities.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from sqlalchemy import Connection, bindparam, select

from prowbot.config.prow_names import UNSUPPORTED_COMMANDS
from prowbot.db.prepared import Prepared
from prowbot.db.statements import append
from prowbot.db.tables import CommandRow
from prowbot.engine.commands import replies
from prowbot.engine.commands.parser import Match, Misuse, NearMiss, command_lines
from prowbot.engine.plugin.registry import EnabledPlugins
from prowbot.engine.services import Services
from prowbot.engine.state.item_state import ItemState
from prowbot.model.items import ItemRef, ReviewState, Text, TextKind, is_app
from prowbot.model.webhooks import Action, ItemWebhook

MAX_COMMANDS = 50
DISMISSAL = "dismissal"  # the identity under which a review's dismissal is recorded

_handled = CommandRow.__table__.c
_of_text = [_handled[name] == bindparam(name) for name in ("repo", "number", "text_kind", "text_id")]
_LOAD = Prepared(select(_handled.identity).where(*_of_text))

_COMMAND = re.compile(r"/[a-z][a-z0-9-]*[.,!]?(?:\s|$)", re.IGNORECASE)  # does not match a path


@dataclass(slots=True)
class ParsedCommands:
    """The commands of one text that have not been handled before."""

    identities: list[str] = field(default_factory=list)  # to record as handled
    lines: list[tuple[str, str]] = field(default_factory=list)  # pairs of a plugin's name and a line
    refusals: list[str] = field(default_factory=list)
    last_mistake: str = ""  # the last refusal of a mistyped command; a link to the help page is added to it
    text: Text | None = None
    is_repeat: bool = False  # this comment, review or dismissal has been handled before


async def find_new_commands(
    webhook: ItemWebhook, state: ItemState | None, services: Services, enabled: EnabledPlugins
) -> ParsedCommands:
    """Parse the commands in a webhook's text that have not been handled. A plain comment costs no query."""
    lines, review = _new_lines(webhook), review_identity(webhook)
    keeps_version = _needs_version(webhook, state)
    if not ((lines or review or keeps_version) and webhook.text):
        return ParsedCommands()

    ref = webhook.item.ref
    handled = await services.database.read(partial(load_handled, ref=ref, text=webhook.text), indexed=True)
    listed = services.config.listed_for(ref.repo)
    parsed = _parse_lines(webhook, lines, handled, enabled, listed) if lines else ParsedCommands()
    if keeps_version:
        parsed.identities.append(version_identity(webhook.text))
    if review:
        parsed.identities.append(review)
    unhandled = [identity for identity in dict.fromkeys(parsed.identities) if identity not in handled]
    is_repeat = review in handled if review else webhook.action is Action.TEXT_POSTED and not handled.isdisjoint(lines)
    return replace(parsed, text=webhook.text, identities=unhandled, is_repeat=is_repeat)


def _needs_version(webhook: ItemWebhook, state: ItemState | None) -> bool:
    """Return whether to record this text's wording, so that the search for missed webhooks does not misread it.

    GitHub does not date a review's edits, so an edited review would look unedited. In an edited comment from before the
    adoption, the old commands would look as if the edit had added them.
    """
    if webhook.text is None or webhook.text.kind is TextKind.DESCRIPTION:
        return False
    if webhook.previous_body is None:
        return webhook.text.kind is TextKind.REVIEW and webhook.action is Action.TEXT_POSTED
    return not (state and state.heard_since) or webhook.text.created_at < state.heard_since


def review_identity(webhook: ItemWebhook) -> str | None:
    """Return the identity of a review's verdict or of its dismissal. Like a command, each is handled only once."""
    if webhook.action is Action.REVIEW_DISMISSED:
        return DISMISSAL
    is_verdict = webhook.text and webhook.text.review_state in (ReviewState.APPROVED, ReviewState.CHANGES_REQUESTED)
    return "review" if is_verdict and webhook.action is Action.TEXT_POSTED else None


def _new_lines(webhook: ItemWebhook) -> dict[str, str]:
    """Return the command-like lines of a new text, or those that an edit has added, by identity."""
    if webhook.text and webhook.action in (Action.OPENED, Action.TEXT_POSTED):
        return lines_by_identity(webhook.text.body)
    if webhook.text and webhook.previous_body is not None:
        old = lines_by_identity(webhook.previous_body)
        return {
            identity: line for identity, line in lines_by_identity(webhook.text.body).items() if identity not in old
        }
    return {}


def version_identity(text: Text) -> str:
    """Return the identity of a text's present wording. A recorded wording is not searched for missed commands."""
    return _identity(f"version {text.body}")


def unhandled_lines(text: Text, handled: Collection[str]) -> Iterator[str]:
    """Yield the command-like lines of a text that have not been run, answered or deliberately skipped."""
    if version_identity(text) not in handled and _refusal_identity(text) not in handled:
        yield from (line for identity, line in lines_by_identity(text.body).items() if identity not in handled)


def _parse_lines(
    webhook: ItemWebhook,
    lines: dict[str, str],
    handled: Collection[str],
    enabled: EnabledPlugins,
    listed: Collection[str],
) -> ParsedCommands:
    """Sort lines into commands and refusals. `listed` has the plugins that the config names, even unsupported ones."""
    assert webhook.text
    parsed = ParsedCommands()
    if _refusal_identity(webhook.text) in handled:
        return parsed
    refused = [_refusal_identity(webhook.text), version_identity(webhook.text)]
    for identity, line in lines.items():
        if identity in handled:
            continue
        reading = enabled.parser.read(line)
        if webhook.is_editor_unknown and not (isinstance(reading, Match) and reading.syntax in enabled.restricting):
            continue
        if isinstance(reading, Match):
            parsed.lines.append((enabled.commands[reading.syntax].plugin, line))
        elif not (answer := _why_not_run(line, reading, listed)):
            continue
        elif not is_app(webhook.actor):  # two bots correcting each other would never stop
            parsed.last_mistake = answer
            parsed.refusals.append(answer)
        parsed.identities.append(identity)
        if len(parsed.identities) > MAX_COMMANDS:
            return ParsedCommands(refused, refusals=[replies.about_too_many(MAX_COMMANDS)])
    if webhook.previous_body is not None and webhook.actor != webhook.text.author:
        return ParsedCommands(
            refused, refusals=[replies.EDITED_BY_ANOTHER] if parsed.lines and not is_app(webhook.actor) else []
        )
    return parsed


def _refusal_identity(text: Text) -> str:
    """Return the identity under which a text is refused as a whole, so that it is answered once."""
    return _identity(f"{text.updated_at} {text.body}")


def _why_not_run(line: str, mistake: Misuse | NearMiss | None, listed: Collection[str]) -> str | None:
    """Return the reply to a line that matches no enabled command, or None if the line is not meant for the bot."""
    name = line.split()[0].lower().rstrip(".,:;!").removeprefix("/")
    for plugin, names in UNSUPPORTED_COMMANDS.items() if not isinstance(mistake, Misuse) else ():
        if plugin in listed and name in names:
            return replies.about_unsupported(name, plugin)
    return replies.about_mistake(line, mistake) if mistake else None


def load_handled(connection: Connection, ref: ItemRef, text: Text) -> set[str]:
    return {identity for (identity,) in _LOAD.rows(connection, _source(ref, text))}


def save_handled(connection: Connection, ref: ItemRef, commands: ParsedCommands) -> None:
    if commands.text:
        for identity in commands.identities:
            append(connection, CommandRow, _source(ref, commands.text) | {"identity": identity})


def _source(ref: ItemRef, text: Text) -> dict[str, object]:
    return {"repo": ref.repo, "number": ref.number, "text_kind": text.kind.value, "text_id": text.id}


def lines_by_identity(body: str) -> dict[str, str]:
    """Return a text's command-like lines by identity: a hash of the line's words, and of which repetition it is."""
    seen: Counter[str] = Counter()
    lines = {}
    for line in command_lines(body):
        words = " ".join(line.lower().split())
        seen[words] += 1
        lines[_identity(f"{seen[words]} {words}")] = line
    return lines


def _identity(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def is_plain_comment(text: Text) -> bool:
    """Return whether a text has no command, for this bot or any other."""
    if text.review_state is ReviewState.COMMENTED and not text.body:
        return False  # the review only wraps code comments, which have their own webhooks
    return not any(_COMMAND.match(line) for line in command_lines(text.body))
