"""Retires an issue that was deleted, or transferred to another repository."""

from dataclasses import replace
from functools import partial

from prowbot.engine.events.evaluation import Evaluation
from prowbot.engine.events.record import to_outcome
from prowbot.engine.outbox import outbox
from prowbot.engine.plugin.registry import EnabledPlugins
from prowbot.engine.services import Services
from prowbot.engine.state.audit import AuditEntry, Result
from prowbot.engine.state.item_state import ItemState
from prowbot.model.events import EventOrder, IssueRemoved, Origin
from prowbot.model.webhooks import ItemWebhook
from prowbot.queue import ClaimedTask, Outcome


async def retire(
    services: Services, enabled: EnabledPlugins, task: ClaimedTask, state: ItemState | None, actor: str | None
) -> Outcome:
    """Mark the issue as removed, drop the work that waits for it, and tell the plugins. No rule runs."""
    if not state or state.removed_at or state.snapshot.item.is_pull:
        return Outcome()
    now, ref = services.clock.now(), state.snapshot.item.ref
    removed = replace(state, removed_at=now, retries={})
    evaluation = Evaluation(services, enabled, removed, {}, await services.github.login(), task.background)
    await evaluation.take_all(evaluation.steps_for([IssueRemoved()], Origin(actor=actor, stamp=EventOrder(now))))
    evaluation.notes.append(
        AuditEntry(subject="the issue was transferred or deleted", outcome=Result.DONE, actor=actor)
    )
    return to_outcome(evaluation, state, task, now, task.delivery, partial(outbox.drop_pending, ref=ref))


def is_from_before_removal(webhook: ItemWebhook, state: ItemState | None) -> bool:
    """Whether this is a late webhook of a removed issue.

    A newer one shows that the issue is back: GitHub also answers 404 or 410 while access or issues are switched off.
    """
    return bool(state and state.removed_at and webhook.item.updated_at <= state.removed_at)
