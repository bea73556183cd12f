"""Retires an issue that was deleted, or transferred to another repository."""

from dataclasses import replace
from functools import partial

from prowbot.engine import outbox
from prowbot.engine.audit import Note, Result
from prowbot.engine.belief import Belief
from prowbot.engine.catalog import Lineup
from prowbot.engine.deliberation import Deliberation
from prowbot.engine.queue import Outcome, Task
from prowbot.engine.record import conclude
from prowbot.engine.services import Services
from prowbot.model.events import IssueRemoved, Origin, Stamp
from prowbot.model.notices import ItemNotice


async def retire(services: Services, lineup: Lineup, task: Task, belief: Belief | None, actor: str | None) -> Outcome:
    """Mark the issue as removed, drop the work that waits for it, and tell the plugins. No rule runs."""
    if not belief or belief.removed_at or belief.snapshot.item.is_pull:
        return Outcome()
    now, ref = services.clock.now(), belief.snapshot.item.ref
    removed = replace(belief, removed_at=now, retries={})
    deliberation = Deliberation(services, lineup, removed, {}, await services.github.login(), task.background)
    await deliberation.take_all(deliberation.steps_for([IssueRemoved()], Origin(actor=actor, stamp=Stamp(now))))
    deliberation.notes.append(Note(subject="the issue was transferred or deleted", outcome=Result.DONE, actor=actor))
    return conclude(deliberation, belief, task, now, task.delivery, partial(outbox.drop_pending, ref=ref))


def is_from_before_removal(notice: ItemNotice, belief: Belief | None) -> bool:
    """Whether this is a late webhook of a removed issue.

    A newer one shows that the issue is back: GitHub also answers 404 or 410 while access or issues are switched off.
    """
    return bool(belief and belief.removed_at and notice.item.updated_at <= belief.removed_at)
