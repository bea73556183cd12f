"""Blockers that no rule can record, because they are the reason that the rules did not run."""

from sqlalchemy import Connection, func, select

from prowbot.db.tables import DeadLetterRow
from prowbot.engine.belief import Belief
from prowbot.model.markdown import code, count
from prowbot.plugins.blockers.blocker import Blocker, Kind


def troubles(connection: Connection, belief: Belief) -> list[Blocker]:
    found = [
        Blocker(Kind.STUCK, f"The {code(plugin)} plugin is waiting to try again.", "It does so by itself.")
        for plugin in belief.stalls
    ]
    lane = str(belief.snapshot.item.ref)
    if letters := connection.scalar(select(func.count()).where(DeadLetterRow.lane == lane)):
        why = f"{count(letters, 'event')} could not be handled."
        found.append(Blocker(Kind.STUCK, why, "An admin can retry or discard that.", link="/dead-letters"))
    return found
