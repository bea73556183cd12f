"""Moves a repository's rows, queued work and timers from one name to another.

Tables are found by their column `repo`, and stored objects by their field `repo`, so new ones need no change here.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    MetaData,
    Table,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    func,
    inspect,
    or_,
    select,
    text,
    update,
)

from prowbot.db.base import Base
from prowbot.db.plugin_schemas import plugin_tables_among
from prowbot.db.statements import contains_text, insert_new
from prowbot.db.tables import CacheRow, DeadLetterRow, ItemRow, TaskRow, TimerRow
from prowbot.engine.state.served import ServedRow
from prowbot.model.repos import owner_of
from prowbot.queue import QueuedTask

_NAME_FIELDS = ("repo", "head_repo")
_USERS_FIELDS = ("pod_spec", "labels", "annotations", "variables")  # never renamed: users choose these maps' keys
# Never renamed: people's text, even if it looks like JSON.
_PROSE_COLUMNS = ("title", "subject", "detail", "note", "reason")


@dataclass(frozen=True, slots=True)
class Rename:
    """Replaces one repository name by another in lane names, timer names and stored JSON."""

    old: str
    new: str

    def in_label(self, label: str) -> str:
        """Rename within a lane's or timer's name. Only the first match is replaced: a later one may be a branch."""
        return re.sub(rf"(?<![^ ]){re.escape(self.old)}(?![^ #:])", lambda _: self.new, label, count=1)

    def in_json(self, stored: str) -> str:
        """Rename within a stored object. Text that is not JSON comes back as it is."""
        try:
            data = json.loads(stored)
        except ValueError:
            return stored
        renamed = self.in_data(data)
        return stored if renamed == data else json.dumps(renamed, separators=(",", ":"), ensure_ascii=False)

    def in_data(self, data: Any, field: str = "") -> Any:
        """Rename in the fields that name a repository, and never in what people wrote."""
        if field in _USERS_FIELDS:
            return data
        if isinstance(data, dict):
            return {key: self.in_data(value, key) for key, value in data.items()}
        if isinstance(data, list):
            return [self.in_data(value, field) for value in data]
        if not isinstance(data, str):
            return data
        if field in _NAME_FIELDS:
            return self.new if data == self.old else data
        if field == "extra_repos":
            return " ".join(self.new.lower() if name == self.old.lower() else name for name in data.split())
        if field == "slot":
            return self.in_label(data)
        return self._in_url(data) if field.endswith("url") else data

    def _in_url(self, url: str) -> str:
        """Rename in a link to an issue or a pull request. Other links, such as a CI service's, may not have moved."""
        return re.sub(rf"^(\w+://[^/]+/){re.escape(self.old)}(?=/(issues|pull)/)", rf"\g<1>{self.new}", url)

    def in_task(self, task: QueuedTask) -> QueuedTask:
        tenant = self.new if task.tenant == self.old else task.tenant
        return replace(task, lane=self.in_label(task.lane), payload=self.in_json(task.payload), tenant=tenant)


def _lock_queue(connection: Connection) -> None:
    """Wait for the tasks that are being recorded, and block all other changes to the queue until the commit."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("LOCK TABLE tasks IN EXCLUSIVE MODE"))


def tables_by_repo(connection: Connection) -> list[Table]:
    """Return the tables that have a column `repo`, those of uninstalled plugins included."""
    names = inspect(connection).get_table_names()
    tables = [table for table in Base.metadata.sorted_tables if table.name in names]
    left_behind = [name for name in plugin_tables_among(names) if name not in Base.metadata.tables]
    tables += [Table(name, MetaData(), autoload_with=connection) for name in left_behind]
    return [table for table in tables if "repo" in table.c and table.primary_key.columns]


def move_rows(connection: Connection, old: str, new: str) -> None:
    """Move a repository's rows, queued work and timers. If both names have a row with the same key, `new` wins."""
    rename = Rename(old, new)
    _lock_queue(connection)
    for table in tables_by_repo(connection):
        connection.execute(delete(table).where(table.c.repo == old, _has_same_key_under(table, new)))
        for column in table.c:
            _rename_within(connection, column, rename)
        connection.execute(update(table).where(table.c.repo == old).values(repo=new))

    _move_queue(connection, rename)
    _forget_cached(connection, old, new, owner_of(old), owner_of(new))
    for served in connection.execute(select(ServedRow).where(ServedRow.scope == old.lower())).all():
        insert_new(connection, ServedRow, {"scope": new.lower(), "since": served.since})


def drop_second_copies(connection: Connection, old: str, new: str, keep: Callable[[Table], bool]) -> None:
    """Delete the rows of items that are stored under both names, as earlier versions left them after a rename."""
    newer = ItemRow.__table__.alias()
    numbers = select(newer.c.number).where(newer.c.repo == new)
    for table in tables_by_repo(connection):
        if "number" in table.c and not keep(table):
            connection.execute(delete(table).where(table.c.repo == old, table.c.number.in_(numbers)))


def _has_same_key_under(table: Table, repo: str) -> ColumnElement[bool]:
    other = table.alias()
    same_key = [other.c[column.name] == column for column in table.primary_key if column.name != "repo"]
    return exists().where(other.c.repo == repo, *same_key)


def _rename_within(connection: Connection, column: Column[Any], rename: Rename) -> None:
    """Rename inside the values of one text or JSON column."""
    table, is_json = column.table, isinstance(column.type, JSON)
    if column.primary_key or column.name in ("repo", *_PROSE_COLUMNS) or not (is_json or isinstance(column.type, Text)):
        return
    if column.name == "extra_repos":  # other repositories' runs can name this one
        concerned = [contains_text(column, rename.old.lower())]
    else:
        concerned = [table.c.repo == rename.old, contains_text(cast(column, Text), rename.old)]

    def changes() -> Iterator[dict[str, Any]]:
        for *key, value in connection.execute(select(*table.primary_key, column).where(*concerned)):
            is_stored_object = not is_json and value.startswith(("{", "["))
            renamed = rename.in_json(value) if is_stored_object else rename.in_data(value, column.name)
            if renamed != value:
                yield {"renamed": renamed} | {f"key_{index}": part for index, part in enumerate(key)}

    if rows := list(changes()):
        this_row = [part == bindparam(f"key_{index}") for index, part in enumerate(table.primary_key)]
        connection.execute(update(table).where(*this_row).values({column: bindparam("renamed")}), rows)


def _move_queue(connection: Connection, rename: Rename) -> None:
    """Rename tasks, timers and dead letters. A running task keeps its lease, and `store.finish` sees its new tenant."""
    lanes = set()
    for table in (TaskRow.__table__, TimerRow.__table__, DeadLetterRow.__table__):
        [key] = table.primary_key
        for row in connection.execute(select(table).where(contains_text(table.c.payload, rename.old))).all():
            values = {"lane": rename.in_label(row.lane), "payload": rename.in_json(row.payload)}
            if "tenant" in table.c and row.tenant == rename.old:
                values["tenant"] = rename.new
            if key.name == "name" and (name := rename.in_label(row.name)) != row.name:
                connection.execute(delete(table).where(key == name))
                values["name"] = name
            connection.execute(update(table).where(key == getattr(row, key.name)).values(values))
            lanes.add(values["lane"])

    for lane in lanes:  # two lanes may have become one, and only its oldest task may be due
        oldest = select(func.min(TaskRow.id)).where(TaskRow.lane == lane).correlate(None).scalar_subquery()
        waiting = update(TaskRow).where(TaskRow.lane == lane, TaskRow.id > oldest, TaskRow.owner.is_(None))
        connection.execute(waiting.values(due=None))


def _forget_cached(connection: Connection, *names: str) -> None:
    words = func.lower(CacheRow.key).concat(" ")
    mentions = [contains_text(words, f" {name.lower()}{end}") for name in names for end in " #"]
    connection.execute(delete(CacheRow).where(or_(*mentions)))
