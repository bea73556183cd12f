"""Handles the rows that an earlier release stored without a repository id.

The repository that has their name now gets them if their oldest webhook and items match it on GitHub. Otherwise they
move to `NAME~0`, and only their holds, pauses and locks stay in force.
"""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, func, insert, select

from prowbot.db.base import Base
from prowbot.db.statements import insert_new
from prowbot.db.tables import AuditRow, DeliveryRow, ItemRow, RepoRow
from prowbot.engine.events.receive import load_delivery
from prowbot.engine.repos.rows import drop_second_copies, move_rows
from prowbot.engine.repos.table import FormerNames
from prowbot.engine.services import Services
from prowbot.engine.state.item_state import load_state
from prowbot.github.reads.items import Items
from prowbot.github.webhooks import read_payload, repository_in
from prowbot.model.errors import Gone, Refused, Unavailable, Unreadable
from prowbot.model.items import Item, ItemRef
from prowbot.model.repos import FormerName, RepoIdentity, retired_name
from prowbot.model.stored import to_json

CLOCK_SKEW = timedelta(minutes=10)  # how far the bot's clock may have been behind GitHub's
SAMPLE_SIZE = 3  # this many issues and this many pull requests are checked


@dataclass(frozen=True, slots=True)
class _Restriction:
    """Selects a table's holds, pauses or locks, and names the columns to blank so that they show and grant nothing."""

    where: dict[str, Any]
    blanked: dict[str, Any]


# Only tables from before ids were stored can have such rows, so new tables never need an entry here.
_RESTRICTIONS = {
    "ledger": _Restriction({"kind": "hold"}, {"note": "", "url": None, "head_sha": None}),
    "merge_pauses": _Restriction({}, {"reason": ""}),
    "terraform_locks": _Restriction({}, {}),
    "terraform_projects": _Restriction(  # the row that holds the claim behind each lock
        {"has_lock": True},
        {"stage": "not planned", "revision": -1, "reason": "", "output": "", "plan": "", "run": "", "has_log": False},
    ),
}
_HISTORY = ("audit", "deliveries", "merge_history", "runs")


@dataclass(frozen=True, slots=True)
class _StoredItem:
    item: Item
    first_audited_at: datetime | None


@dataclass(frozen=True, slots=True)
class _Oldest:
    """The oldest records under a name. If they belong to the repository that has the name now, so do the newer ones."""

    sender: int | None  # the id of the repository that sent the oldest stored webhook
    first_audited_at: datetime | None
    issues: list[_StoredItem]  # the least recently updated
    pulls: list[_StoredItem]


async def rows_belong_to(services: Services, name: str, repo: RepoIdentity) -> bool:
    """Return whether the rows under `name` can be shown to be this repository's. It usually takes two requests."""
    oldest = await services.database.read(partial(_load_oldest, name=name))
    if oldest.sender not in (None, repo.id) or _precedes(oldest.first_audited_at, repo.created_at):
        return False

    github = services.github.reader(repo.name).items
    try:
        return await _matches_github(github, oldest.pulls) and await _matches_github(github, oldest.issues)
    except Refused as refusal:  # the repository was just read, so a refusal proves nothing about the rows
        raise Unavailable(f"cannot compare the records of {name} with GitHub yet: {refusal}") from refusal


async def _matches_github(github: Items, sample: Sequence[_StoredItem]) -> bool:
    """Compare the first stored item that GitHub still has. Those before it may be deleted, transferred or spam."""
    for stored in sample:
        item = stored.item
        if _precedes(stored.first_audited_at, item.created_at):  # another repository had an item of this number
            return False
        try:
            return (await github.get(item.ref.number)).created_at == item.created_at
        except Gone as gone:
            if gone.status == HTTPStatus.NOT_FOUND and not await _was_number_used(github, item.ref.number):
                return False
    return True


async def _was_number_used(github: Items, number: int) -> bool:
    """Tell a hidden item from one that never existed, as GitHub answers 404 for both."""
    highest = await github.highest_number()
    if highest == number:
        raise Unavailable(f"GitHub lists item {number}, but does not show it yet")
    return highest > number


def move_to_new_name(connection: Connection, name: str, to: str) -> None:
    """Move the rows under a repository's former name to its current name."""
    drop_second_copies(connection, name, to, keep=lambda table: table.name in _HISTORY or _holds_locks(table))
    move_rows(connection, name, to)


def set_rows_aside(connection: Connection, name: str, now: datetime) -> None:
    """Move the rows under a name to `NAME~0`, and leave a copy of their holds, pauses and locks in force."""
    kept = {}
    for table, restriction in _restrictions():
        rows = connection.execute(select(table).filter_by(repo=name, **restriction.where).order_by(*table.primary_key))
        kept[table] = [{key: value for key, value in row._asdict().items() if key != "id"} for row in rows]

    retired = retired_name(name, None)
    move_rows(connection, name, retired)
    formers = to_json((FormerName(name, None, now),), FormerNames)  # records that an earlier repository had this name
    insert_new(connection, RepoRow, {"name": retired, "private": True, "checked_at": None, "former_names": formers})

    for table, restriction in _restrictions():
        if kept[table]:
            connection.execute(insert(table), [row | restriction.blanked for row in kept[table]])


def _restrictions() -> list[tuple[Table, _Restriction]]:
    return [(Base.metadata.tables[name], restriction) for name, restriction in _RESTRICTIONS.items()]


def _holds_locks(table: Table) -> bool:
    return table.name.startswith("terraform_")


def _precedes(audited_at: datetime | None, created_at: datetime | None) -> bool:
    """Return whether an audit row is older than the repository or item that it is supposed to be about."""
    return bool(audited_at and created_at and audited_at < created_at - CLOCK_SKEW)


def _load_oldest(connection: Connection, name: str) -> _Oldest:
    return _Oldest(
        sender=_oldest_sender(connection, name),
        first_audited_at=_first_audited_at(connection, name),
        issues=_oldest_items(connection, name, ItemRow.base_ref.is_(None)),
        pulls=_oldest_items(connection, name, ItemRow.base_ref.is_not(None)),
    )


def _oldest_sender(connection: Connection, name: str) -> int | None:
    deliveries = select(DeliveryRow.id).where(DeliveryRow.repo == name).order_by(DeliveryRow.received_at)
    for delivery in connection.scalars(deliveries).all():
        with suppress(Unreadable, zlib.error):
            if sender := repository_in(read_payload(load_delivery(connection, delivery)[1])):
                return sender.id
    return None


def _first_audited_at(connection: Connection, name: str, *conditions: ColumnElement[bool]) -> datetime | None:
    return connection.scalar(select(func.min(AuditRow.at)).where(AuditRow.repo == name, *conditions))


def _oldest_items(connection: Connection, name: str, kind: ColumnElement[bool]) -> list[_StoredItem]:
    numbers = select(ItemRow.number).where(ItemRow.repo == name, kind).order_by(ItemRow.updated_at, ItemRow.number)
    found = []
    for number in connection.scalars(numbers.limit(SAMPLE_SIZE)).all():
        with suppress(ValueError):  # the row cannot be read
            state = load_state(connection, ItemRef(name, number))
            if state and not _is_transferred_issue(state.snapshot.item):
                found.append(
                    _StoredItem(state.snapshot.item, _first_audited_at(connection, name, AuditRow.number == number))
                )
    return found


def _is_transferred_issue(item: Item) -> bool:
    """Return whether this is another repository's issue, which earlier releases could store after a transfer."""
    return not item.is_pull and f"/{item.ref.repo}/".lower() not in item.url.lower()
