"""What is still to be handled for an item. A step that cannot be undone waits until there is nothing."""

from sqlalchemy import Connection, Text, bindparam, exists, func, or_, select

from prowbot.db.prepared import Prepared
from prowbot.db.tables import DeadLetterRow, TaskRow
from prowbot.engine.work import FORWARDS, Delivered, Missed
from prowbot.model.items import ItemRef

_prefix = bindparam("prefix", type_=Text)
_COUNT_LETTERS = Prepared(
    select(func.count()).where(func.substr(DeadLetterRow.lane + " ", 1, func.length(_prefix)) == _prefix)
)


def is_settled(connection: Connection, ref: ItemRef) -> bool:
    is_news = or_(*(TaskRow.payload.startswith(f'{{"type":"{kind.__name__}"') for kind in (Delivered, Missed)))
    is_retry = TaskRow.payload.contains('"steps":[{')  # of a dead letter, which may be a `/hold`
    unheard = connection.scalar(select(exists().where(TaskRow.lane == str(ref), is_news | is_retry)))
    return not (unheard or has_forwards(connection, ref) or count_dead_letters(connection, ref))


def has_forwards(connection: Connection, ref: ItemRef) -> bool:
    of_item = TaskRow.lane.startswith(f"{ref} ", autoescape=True)
    is_head = TaskRow.due.is_not(None)  # every lane has one, and only those are indexed by pool
    return bool(connection.scalar(select(exists().where(TaskRow.pool == FORWARDS, is_head, of_item))))


def count_dead_letters(connection: Connection, ref: ItemRef) -> int:
    """Of its events and of its writes."""
    return int(_COUNT_LETTERS.scalar(connection, {"prefix": f"{ref} "}))
