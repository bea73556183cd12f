"""Anyone may mark an item stale, and anyone may close a stale item. This keeps one person from doing both."""

import re
from datetime import datetime

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped

from prowbot.db.records import Record
from prowbot.engine import facts
from prowbot.engine.access import permission
from prowbot.engine.context import Context
from prowbot.engine.parser import command_lines
from prowbot.plugins.lifecycle.stages import is_idle

_MARKS = re.compile(r"/(?:lifecycle +|label +lifecycle/)(?:stale|rotten)", re.IGNORECASE)


class Marking(Record, kw_only=True):
    """Who last took the item from fresh to stale or rotten. Their comment is no record, as they can delete it."""

    __tablename__ = "stale_markings"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    login: Mapped[str | None]  # None for a sweep
    at: Mapped[datetime]


@permission("anyone once it is marked stale by someone else")
async def anyone_if_stale(ctx: Context) -> bool:
    if not is_idle(ctx.before):
        return False
    if markings := await ctx.records(Marking):
        return markings[0].login != ctx.actor

    history = await facts.history(ctx)  # it was marked before our time
    theirs = (text.body for text in history.texts if text.author == ctx.actor)
    return not any(_MARKS.match(line) for body in theirs for line in command_lines(body))
