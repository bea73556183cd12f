"""Takes an item into the shadow and out of it, and keeps our own copy of its labels apart from GitHub's meanwhile."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, delete

from prowbot.db.tables import ShadowLabelRow
from prowbot.engine.events.evaluation import Evaluation
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.outbox import outbox
from prowbot.engine.outbox.outbox import LastWrite, PlannedWrite
from prowbot.engine.plugin.effects import StartTask
from prowbot.engine.shadow.comparison import decisions_in, save_comparison
from prowbot.engine.state.item_state import ItemState, RealLabels
from prowbot.engine.state.snapshot import Snapshot
from prowbot.engine.tasks.context import outcome_of
from prowbot.engine.tasks.task import Task
from prowbot.model.effects import Effect, SetLabel
from prowbot.model.events import Event, EventOrder, LabelLeftByLiveBot
from prowbot.model.stored import from_json
from prowbot.model.webhooks import Action, ItemWebhook
from prowbot.queue import ClaimedTask, Outcome, QueuedTask


def in_mode(
    state: ItemState, sent: Mapping[str, LastWrite], shadowed: bool
) -> tuple[ItemState, Mapping[str, LastWrite]]:
    """An item follows a change of config at its next event."""
    real = state.real_labels
    if shadowed and not real:
        item = outbox.expected_item(state.snapshot, sent)
        real = RealLabels(item.labels, item.updated_at)
        return replace(state, snapshot=labelled(state.snapshot, item.labels), real_labels=real), sent
    if real and not shadowed:
        live = replace(state, snapshot=labelled(state.snapshot, real.names), real_labels=None, joined_late=True)
        return live, outbox.without_withheld(sent)
    return state, sent


def left_behind(state: ItemState | None, shadowed: bool) -> list[Event]:
    """What plugins hear when an item goes live."""
    if shadowed or not (state and state.real_labels):
        return []
    ours = state.snapshot.item
    return [LabelLeftByLiveBot(name) for name in sorted(state.real_labels.names) if not ours.has_label(name)]


def with_webhook(state: ItemState, webhook: ItemWebhook, by_us: bool, by_a_bot_of_ours: bool) -> ItemState:
    """In shadow, a payload's labels are the live bot's work. Only what a person does reaches our copy."""
    snapshot, real = state.snapshot.with_webhook(webhook, by_us), state.real_labels
    if not real:
        return replace(state, snapshot=snapshot)

    ours, at = state.snapshot.item, webhook.item.updated_at
    change = SetLabel(webhook.label, webhook.action is Action.LABELED) if webhook.label else None
    if at > real.as_of:
        real = RealLabels(webhook.item.labels, at)
    elif change and at == real.as_of:
        real = RealLabels(change.applied_to(replace(ours, labels=real.names)).labels, at)
    if change and not by_a_bot_of_ours:
        last = state.decided.get(change.target)
        ours = ours if last and EventOrder(at).precedes(last) else change.applied_to(ours)
    return replace(state, snapshot=labelled(snapshot, ours.labels), real_labels=real)


def labelled(snapshot: Snapshot, labels: frozenset[str]) -> Snapshot:
    return replace(snapshot, item=replace(snapshot.item, labels=labels))


def effects_in_shadow(task: Task, background: bool) -> list[Effect]:
    """Return what happens for a task in shadow mode: the task itself, or what its `in_shadow` gives."""
    if task.runs_in_shadow:
        return [StartTask(task, background)]
    return [replace(each, background=background) if isinstance(each, StartTask) else each for each in task.in_shadow()]


def record_mode(connection: Connection, was: ItemState | None, now: ItemState) -> None:
    """Ends what `in_mode` began."""
    ref = now.snapshot.item.ref
    if was and was.real_labels and not now.real_labels:
        outbox.forget_withheld(connection, ref)
    elif was and now.real_labels and not was.real_labels:  # what an earlier time in the shadow left is out of date
        connection.execute(delete(ShadowLabelRow).filter_by(repo=ref.repo, number=ref.number))


def withheld(
    evaluation: Evaluation,
    writes: Sequence[PlannedWrite],
    tasks: Iterable[QueuedTask],
    claimed: ClaimedTask,
    now: datetime,
) -> Outcome:
    """Takes the place of sending."""
    item, real = evaluation.plan.item, evaluation.state.real_labels
    assert real
    decisions = decisions_in(evaluation.plan.requested_writes(), evaluation.notes)
    replaced, echoes = _defused(tasks, claimed), tuple(evaluation.echoes())

    def record(connection: Connection) -> None:
        outbox.withhold(connection, item.ref, writes, claimed.id)
        save_comparison(connection, item, real.names, decisions, now)
        if replaced.record:
            replaced.record(connection)

    return Outcome(record, [*replaced.tasks, *([Reconcile(item.ref, echoes).queued()] if echoes else [])])


def _defused(tasks: Iterable[QueuedTask], claimed: ClaimedTask) -> Outcome:
    """Errands are replaced before they are queued, so that going live finds none waiting."""
    kept: list[QueuedTask] = []
    effects: list[Effect] = []
    for new in tasks:
        if isinstance(work := from_json(new.payload), Task):
            effects += effects_in_shadow(work, new.background)
        else:
            kept.append(new)
    outcome = outcome_of(effects, claimed)
    return replace(outcome, tasks=[*kept, *outcome.tasks])
