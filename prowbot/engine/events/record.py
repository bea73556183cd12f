"""Turns what a deliberation concluded into one transaction: our state, the audit rows and the outbox."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

import structlog
from sqlalchemy import Connection

from prowbot.db.records import save_record
from prowbot.engine.commands import replies
from prowbot.engine.events.evaluation import Evaluation
from prowbot.engine.events.pending import is_caught_up
from prowbot.engine.events.plan import StartIfCaughtUp
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.outbox import outbox, shared_heads
from prowbot.engine.outbox.outbox import PlannedWrite
from prowbot.engine.shadow import mode
from prowbot.engine.state.audit import AuditEntry, AuditResult, save_audit_entries
from prowbot.engine.state.item_state import ItemState, save_state
from prowbot.model.effects import PostReply
from prowbot.model.items import Item, ItemRef
from prowbot.queue import ClaimedTask, ConditionalTask, Outcome, QueuedTask, Timer

log = structlog.get_logger()


def to_outcome(
    evaluation: Evaluation,
    stored: ItemState | None,
    claimed: ClaimedTask,
    now: datetime,
    delivery: str | None = None,
    first: Callable[[Connection], None] | None = None,
) -> Outcome:
    plan, state = evaluation.plan, evaluation.state
    ref, pull = plan.item.ref, plan.item.pull
    writes = plan.writes()
    if plan.replies:
        writes.append(PlannedWrite(replies.combine(str(claimed.id), plan.replies)))

    outcome = AuditResult.WITHHELD if state.real_labels else AuditResult.PLANNED
    notes = [*evaluation.notes, *(audit.entry() for audit in plan.audits)]
    notes += [
        AuditEntry(subject=each.write.describe(), outcome=outcome, detail=each.write.because, actor=each.asked_by)
        for each in writes
    ]
    for note in notes:
        write_line = log.debug if note.outcome is AuditResult.PLANNED else log.info  # sending it has a line of its own
        write_line(note.subject[:200], outcome=note.outcome.value, actor=note.actor)

    tasks = list(dict.fromkeys(plan.tasks))
    if state.real_labels:
        state = replace(state, snapshot=mode.labelled(state.snapshot, plan.item.labels))
        onward = mode.withheld(evaluation, writes, tasks, claimed, now)
    else:
        onward = _sent(ref, writes, tasks, claimed, state.joined_late, evaluation.asked_at)

    def record(connection: Connection) -> None:
        if first:
            first(connection)
        save_state(connection, state)
        for saved in plan.records:
            save_record(connection, saved, ref)
        save_audit_entries(connection, ref, notes, now, pull.head_sha if pull else None, delivery)
        if onward.record:
            onward.record(connection)

    return Outcome(
        record,
        tasks=[*onward.tasks, *shared_heads.tasks_after_move(stored, state, claimed.id)],
        timers=[*plan.timers, *_retry_timer(state, claimed)],
        conditional=_conditional_task(plan.if_caught_up, plan.item) if plan.if_caught_up else None,
        dead_letters=evaluation.dead_letters,
    )


def _sent(
    ref: ItemRef,
    writes: list[PlannedWrite],
    tasks: list[QueuedTask],
    claimed: ClaimedTask,
    may_exist: bool,
    asked_at: datetime | None,
) -> Outcome:
    def record(connection: Connection) -> None:
        replaceable = [each for each in writes if not isinstance(each.write, PostReply)]
        outbox.put(connection, ref, replaceable, claimed.id, may_exist)
        for each in writes:
            if isinstance(each.write, PostReply):
                outbox.put_once(connection, ref, each.write, claimed.id)

    return Outcome(record, [*outbox.flush_tasks(ref, (each.write for each in writes), asked_at), *tasks])


def _conditional_task(choice: StartIfCaughtUp, item: Item) -> ConditionalTask:
    def take(connection: Connection, now: datetime) -> bool:
        if now >= choice.before or not is_caught_up(connection, item.ref):
            return False
        save_record(connection, choice.record, item.ref)
        save_audit_entries(
            connection, item.ref, [choice.because.entry()], now, item.pull.head_sha if item.pull else None
        )
        return True

    return ConditionalTask(take, then=choice.start.task.queued(), otherwise=choice.otherwise.queued())


def _retry_timer(state: ItemState, claimed: ClaimedTask) -> list[Timer]:
    if not state.retries:
        return []
    ref = state.snapshot.item.ref
    due = min(retry.retry_at for retry in state.retries.values())
    someone_waits = any(retry.steps for retry in state.retries.values())
    retry = Reconcile(ref).queued(claimed.background and not someone_waits)
    return [Timer(f"retry {ref}", due, replace(retry, delivery=claimed.delivery))]
