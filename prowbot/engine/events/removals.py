"""Retires an issue that was deleted, or transferred to another repository."""

from dataclasses import replace
from functools import partial

from prowbot.engine.events.evaluation import Deliberation
from prowbot.engine.events.record import conclude
from prowbot.engine.outbox import outbox
from prowbot.engine.plugin.registry import Lineup
from prowbot.engine.services import Services
from prowbot.engine.state.audit import Note, Result
from prowbot.engine.state.item_state import Belief
from prowbot.model.events import IssueRemoved, Origin, Stamp
from prowbot.model.notices import ItemNotice
from prowbot.queue import ClaimedTask, Outcome


async def retire(
    services: Services, lineup: Lineup, task: ClaimedTask, belief: Belief | None, actor: str | None
) -> Outcome:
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
