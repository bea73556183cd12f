"""Takes an item into the shadow and out of it, and keeps our own copy of its labels apart from GitHub's meanwhile."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, delete

from prowbot.db.tables import ShadowLabelRow
from prowbot.engine.events.evaluation import Deliberation
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.outbox import outbox
from prowbot.engine.outbox.outbox import Planned, Sent
from prowbot.engine.shadow.comparison import compare, decisions_in
from prowbot.engine.state.item_state import Belief, RealLabels
from prowbot.engine.state.snapshot import Snapshot
from prowbot.engine.tasks.task import StartTask, Task, Tiding, outcome_of
from prowbot.model.effects import SetLabel
from prowbot.model.events import Event, LabelLeftByLiveBot, Stamp
from prowbot.model.notices import Action, ItemNotice
from prowbot.model.stored import from_json
from prowbot.queue import ClaimedTask, Outcome, QueuedTask


def in_mode(belief: Belief, sent: Mapping[str, Sent], shadowed: bool) -> tuple[Belief, Mapping[str, Sent]]:
    """An item follows a change of config at its next event."""
    real = belief.real_labels
    if shadowed and not real:
        item = outbox.as_it_will_be(belief.snapshot, sent)
        real = RealLabels(item.labels, item.updated_at)
        return replace(belief, snapshot=labelled(belief.snapshot, item.labels), real_labels=real), sent
    if real and not shadowed:
        live = replace(belief, snapshot=labelled(belief.snapshot, real.names), real_labels=None, joined_late=True)
        return live, outbox.without_withheld(sent)
    return belief, sent


def left_behind(belief: Belief | None, shadowed: bool) -> list[Event]:
    """What plugins hear when an item goes live."""
    if shadowed or not (belief and belief.real_labels):
        return []
    ours = belief.snapshot.item
    return [LabelLeftByLiveBot(name) for name in sorted(belief.real_labels.names) if not ours.has_label(name)]


def fed(belief: Belief, notice: ItemNotice, by_us: bool, by_a_bot_of_ours: bool) -> Belief:
    """In shadow, a payload's labels are the live bot's work. Only what a person does reaches our copy."""
    snapshot, real = belief.snapshot.fed(notice, by_us), belief.real_labels
    if not real:
        return replace(belief, snapshot=snapshot)

    ours, at = belief.snapshot.item, notice.item.updated_at
    change = SetLabel(notice.label, notice.action is Action.LABELED) if notice.label else None
    if at > real.as_of:
        real = RealLabels(notice.item.labels, at)
    elif change and at == real.as_of:
        real = RealLabels(change.applied_to(replace(ours, labels=real.names)).labels, at)
    if change and not by_a_bot_of_ours:
        last = belief.decided.get(change.target)
        ours = ours if last and Stamp(at).precedes(last) else change.applied_to(ours)
    return replace(belief, snapshot=labelled(snapshot, ours.labels), real_labels=real)


def labelled(snapshot: Snapshot, labels: frozenset[str]) -> Snapshot:
    return replace(snapshot, item=replace(snapshot.item, labels=labels))


def instead_of(task: Task, background: bool) -> list[Tiding]:
    return [replace(each, background=background) if isinstance(each, StartTask) else each for each in task.in_shadow()]


def record_mode(connection: Connection, was: Belief | None, now: Belief) -> None:
    """Ends what `in_mode` began."""
    ref = now.snapshot.item.ref
    if was and was.real_labels and not now.real_labels:
        outbox.forget_withheld(connection, ref)
    elif was and now.real_labels and not was.real_labels:  # what an earlier time in the shadow left is out of date
        connection.execute(delete(ShadowLabelRow).filter_by(repo=ref.repo, number=ref.number))


def withheld(
    deliberation: Deliberation,
    writes: Sequence[Planned],
    tasks: Iterable[QueuedTask],
    claimed: ClaimedTask,
    now: datetime,
) -> Outcome:
    """Takes the place of sending."""
    item, real = deliberation.plan.item, deliberation.belief.real_labels
    assert real
    decisions = decisions_in(deliberation.plan.wishes(), deliberation.notes)
    tasks, echoes = _defused(tasks, claimed), tuple(deliberation.echoes())

    def record(connection: Connection) -> None:
        outbox.withhold(connection, item.ref, writes, claimed.id)
        compare(connection, item, real.names, decisions, now)
        if tasks.record:
            tasks.record(connection)

    return Outcome(record, [*tasks.tasks, *([Reconcile(item.ref, echoes).queued()] if echoes else [])])


def _defused(tasks: Iterable[QueuedTask], claimed: ClaimedTask) -> Outcome:
    """Errands are replaced before they are queued, so that going live finds none waiting."""
    kept: list[QueuedTask] = []
    tidings: list[Tiding] = []
    for new in tasks:
        if isinstance(work := from_json(new.payload), Task):
            tidings += instead_of(work, new.background)
        else:
            kept.append(new)
    outcome = outcome_of(tidings, claimed)
    return replace(outcome, tasks=[*kept, *outcome.tasks])
