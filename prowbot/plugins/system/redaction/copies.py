"""Finds and blanks the copies of a text's commands: in the audit log, the ledger, the outbox and the bot's replies."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Text, bindparam, select, union_all, update

from prowbot.api import ItemRef, SetTitle, TextKind, Write
from prowbot.db.prepared import Prepared
from prowbot.db.tables import AuditRow, OutboxRow, ShadowLabelRow
from prowbot.engine.commands.parser.lines import BARE_START
from prowbot.engine.outbox import outbox
from prowbot.engine.state.audit import AuditResult
from prowbot.model.effects import PostReply, RedactReply
from prowbot.model.markdown import code
from prowbot.model.stored import from_json, to_json
from prowbot.plugins.review.shared.ledger import LedgerEntry
from prowbot.queue import store

_COMMENT = re.compile(r"(issuecomment-|discussion_r)(\d+)")
_NOT_UNDERSTOOD = "a command"  # the audit subject of a line that did not parse; the row's detail quotes the line
_TITLE_CHANGE = SetTitle("").describe().partition("`")[0]

_audit, _ledger = AuditRow.__table__.c, LedgerEntry.__table__.c
_repo, _pattern = bindparam("repo", type_=Text), bindparam("pattern", type_=Text)
_number = bindparam("number", type_=BigInteger)
_COPIES = Prepared(  # prepared, because a rule runs this query for the first event of every item
    union_all(
        select(_audit.url, _audit.subject, _audit.detail).where(
            _audit.repo == _repo, _audit.number == _number, _audit.url.like(_pattern)
        ),
        select(_ledger.url, "/hold " + _ledger.note, _ledger.note).where(
            _ledger.repo == _repo, _ledger.number == _number, _ledger.url.like(_pattern), _ledger.note != ""
        ),
    )
)

REMOVED = "[removed]"

CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`) ?(?P<content>.+?) ?(?<!`)\1(?!`)")
_COMMAND = re.compile(f"/[A-Za-z]|{BARE_START}")
_WORD = re.compile(r"""[^\s,@…"']+""")
# These words are not blanked when they follow a command's name, because they say what was decided.
_VERBS = ("apply", "cancel", "frozen", "no-issue", "plan", "refresh", "rotten", "stale", "unlock", "waive")


@dataclass(slots=True)
class _Removed:
    """The texts that were blanked in the ledger and the audit log, which the bot's replies may quote too."""

    reasons: set[str] = field(default_factory=set)  # the reasons given for holds
    lines: dict[str, str] = field(default_factory=dict)  # each command line, with its replacement
    spans: dict[str, str] = field(default_factory=dict)  # each code span of a refusal, with its replacement
    authors: set[str] = field(default_factory=set)


def anchor_of(url: str) -> str:
    """Return the part of a text's URL after `#`, which a rename does not change. Empty for the description."""
    return url.partition("#")[2]


def comment_at(anchor: str) -> tuple[TextKind, int] | None:
    """Return the kind and id of the comment that an anchor names, or None for a description or a review."""
    found = _COMMENT.fullmatch(anchor)
    return found and (TextKind.COMMENT if found[1] == "issuecomment-" else TextKind.CODE_COMMENT, int(found[2]))


def quoted_lines(connection: Connection, ref: ItemRef, anchor: str | None) -> dict[str, list[str]]:
    """Return the stored copies of command lines, by anchor: of one text, or of all if `anchor` is None."""
    pattern = "%" if anchor is None else f"%#{anchor}" if anchor else f"%/{ref.number}"
    lines = defaultdict(list)
    for url, subject, detail in _COPIES.rows(connection, {"repo": ref.repo, "number": ref.number, "pattern": pattern}):
        if line := _line_in(subject, detail):
            lines[anchor_of(url)].append(line)
    return lines


def redact(connection: Connection, ref: ItemRef, anchor: str, body: str, version: int, now: datetime) -> None:
    """Blank the copies of the commands that the text at `anchor` no longer has, and queue changes to replies."""
    removed = _Removed()
    _redact_ledger(connection, ref, anchor, body, removed)
    _redact_audit(connection, ref, anchor, body, removed)
    for label in connection.execute(select(ShadowLabelRow).where(*_of_item(ShadowLabelRow, ref))).all():
        reason = _replaced(label.reason, removed.lines | dict.fromkeys(removed.reasons, REMOVED))
        this = (*_of_item(ShadowLabelRow, ref), ShadowLabelRow.label == label.label)
        connection.execute(update(ShadowLabelRow).where(*this).values(reason=reason))

    writes = _redact_outbox(connection, ref, removed, is_deleted=not body)
    outbox.put(connection, ref, [outbox.PlannedWrite(write) for write in writes], version, may_exist=False)
    store.enqueue(connection, outbox.flush_tasks(ref, writes), now)


def _redact_ledger(connection: Connection, ref: ItemRef, anchor: str, body: str, removed: _Removed) -> None:
    with_reason = select(LedgerEntry.id, LedgerEntry.url, LedgerEntry.note).where(
        *_of_item(LedgerEntry, ref), LedgerEntry.note != ""
    )
    for id, url, note in connection.execute(with_reason).all():
        if url and anchor_of(url) == anchor and removed_words(f"/hold {note}", body):
            connection.execute(update(LedgerEntry).where(LedgerEntry.id == id).values(note=""))
            removed.reasons.add(note)


def _redact_audit(connection: Connection, ref: ItemRef, anchor: str, body: str, removed: _Removed) -> None:
    rows = connection.execute(select(AuditRow).where(*_of_item(AuditRow, ref))).all()
    words: set[str] = set()
    own = set()
    for row in rows:
        line = _line_in(row.subject, row.detail) if row.url and anchor_of(row.url) == anchor else None
        if line and (gone := removed_words(line, body)):
            own.add(row.id)
            words |= gone
            removed.lines[line] = without_arguments(line)
            removed.authors.add(row.actor)

    refused_writes = {row.subject for row in rows if row.outcome == AuditResult.FAILED and not row.url}
    for row in rows:
        subject, detail = row.subject, row.detail
        # A label or a person that GitHub accepted is part of the decision. A title is free text.
        quotes_arguments = subject in refused_writes or subject.startswith(_TITLE_CHANGE)
        if row.id in own or (row.actor in removed.authors and quotes_arguments):
            spans = spans_quoting(f"{subject}\n{detail}", words)
            removed.spans |= spans
            subject, detail = removed.lines.get(subject) or _replaced(subject, spans), _replaced(detail, spans)
        elif detail in removed.reasons:
            detail = ""
        if (subject, detail) != (row.subject, row.detail):
            connection.execute(update(AuditRow).where(AuditRow.id == row.id).values(subject=subject, detail=detail))


def _redact_outbox(connection: Connection, ref: ItemRef, removed: _Removed, is_deleted: bool) -> Sequence[Write]:
    """Blank the outbox, and return the writes that change the replies already posted.

    A reply to a deleted comment is deleted rather than edited, because GitHub shows a comment's earlier versions.
    """
    quoted_reasons = {f": {code(reason)}.": "." for reason in removed.reasons}  # as `/why` gives them
    quoted_lines = {code(line): code(blanked) for line, blanked in removed.lines.items()}
    changes = []
    for row in connection.execute(select(OutboxRow).where(*_of_item(OutboxRow, ref))).all():
        write = blanked = from_json(row.write)
        if write.because in removed.reasons:
            blanked = replace(write, because="")
        elif isinstance(write, PostReply):
            is_to_author = any(f"@{author}" in write.body for author in removed.authors)
            replacements = quoted_reasons | (quoted_lines | removed.spans if is_to_author else {})
            if (body := _replaced(write.body, replacements)) != write.body:
                blanked = replace(write, body=body)
                if row.pending or row.applied_at:
                    changes.append(RedactReply(write.key, None if is_deleted else body))
        if blanked is not write:
            this = (*_of_item(OutboxRow, ref), OutboxRow.target == row.target, OutboxRow.version == row.version)
            connection.execute(update(OutboxRow).where(*this).values(write=to_json(blanked)))
    return changes


def _line_in(subject: str, detail: str) -> str | None:
    """Return the command line that an audit row quotes, if any."""
    span = CODE_SPAN.search(detail) if subject == _NOT_UNDERSTOOD else None
    line = span["content"] if span else subject
    return line if is_command(line) else None


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def _of_item(table: Any, ref: ItemRef) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    return table.repo == ref.repo, table.number == ref.number


def is_command(line: str) -> bool:
    return bool(_COMMAND.match(line))


def removed_words(line: str, body: str) -> set[str]:
    """Return the words of a command's arguments that are nowhere in `body`, in lower case."""
    arguments = " ".join(line.split()[len(_name(line)) :]).replace(REMOVED, "")
    body = body.lower()
    return {word for word in _WORD.findall(arguments.lower()) if word not in body}


def without_arguments(line: str) -> str:
    return " ".join([*_name(line), REMOVED])


def spans_quoting(markdown: str, words: Set[str]) -> dict[str, str]:
    """Map each code span that has one of the words, or a label made of one, to its replacement."""
    replacements = {}
    for span in CODE_SPAN.finditer(markdown):
        content = span["content"]
        quoted = _WORD.findall(content.lower())
        if any(word in words or word.partition("/")[2] in words for word in quoted) or "…" in content:
            replacements[span[0]] = f"`{without_arguments(content) if is_command(content) else REMOVED}`"
    return replacements


def _name(line: str) -> list[str]:
    """Return the words of a command that are kept: its name, and any of `_VERBS` straight after it."""
    words = line.split()
    return [*words[:1], *takewhile(lambda word: word.lower() in _VERBS, words[1:])]
