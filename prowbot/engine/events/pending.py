"""Checks whether an item has work that is not handled yet. A merge or a Terraform apply waits until it has none."""

from collections.abc import Collection

from sqlalchemy import Connection, Text, bindparam, exists, func, select

from prowbot.db.prepared import Prepared
from prowbot.db.tables import DeadLetterRow, TaskRow
from prowbot.engine.events.queued import FORWARDS, Reconcile
from prowbot.model.items import ItemRef
from prowbot.model.stored import decode_or_none

_prefix = bindparam("prefix", type_=Text)
_COUNT_DEAD_LETTERS = Prepared(
    select(func.count()).where(func.substr(DeadLetterRow.lane + " ", 1, func.length(_prefix)) == _prefix)
)


def is_caught_up(connection: Connection, ref: ItemRef) -> bool:
    """Return whether nothing that may carry a command is queued, being forwarded or a dead letter for the item."""
    waiting = connection.scalars(select(TaskRow.payload).where(TaskRow.lane == str(ref)))
    if any(map(_may_carry_command, waiting.all())):
        return False
    return not (has_forwards(connection, ref) or count_dead_letters(connection, ref))


def _may_carry_command(payload: str) -> bool:
    """Return False only for a task that just reruns the rules. A task that cannot be read might be a `/hold`.

    An installed plugin's event counts as a command, because it may bring a result that blocks the merge.
    """
    work = decode_or_none(payload)
    if not isinstance(work, Reconcile) or work.steps:
        return True
    return work.event is not None and not type(work.event).__module__.startswith("prowbot.")


def has_tasks(connection: Connection, lanes: Collection[str]) -> bool:
    """Return whether one of these lanes has a task that is waiting, running or a dead letter."""
    return any(connection.scalar(select(exists().where(row.lane.in_(lanes)))) for row in (TaskRow, DeadLetterRow))


def has_forwards(connection: Connection, ref: ItemRef) -> bool:
    """Return whether one of the item's webhooks is still on its way to an external plugin."""
    of_item = TaskRow.lane.startswith(f"{ref} ", autoescape=True)
    is_head = TaskRow.due.is_not(None)  # only a lane's first task has `due`, and is indexed by pool
    return bool(connection.scalar(select(exists().where(TaskRow.pool == FORWARDS, is_head, of_item))))


def count_dead_letters(connection: Connection, ref: ItemRef) -> int:
    """Count the dead letters of the item's events and of its writes."""
    return int(_COUNT_DEAD_LETTERS.scalar(connection, {"prefix": f"{ref} "}))
