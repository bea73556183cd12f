"""Hands each task of the events pool to the code that decides it."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

import structlog
from sqlalchemy import Connection

from prowbot.engine.commands import replies
from prowbot.engine.events import evaluate, repo_events
from prowbot.engine.events.evaluate import Known, load_known
from prowbot.engine.events.queued import HandleWebhook, Reconcile, ReplayWebhook
from prowbot.engine.events.receive import load_delivery
from prowbot.engine.outbox import outbox
from prowbot.engine.plugin.registry import Catalog, Lineup
from prowbot.engine.repos.guard import RepoGuard
from prowbot.engine.repos.rows import Rename
from prowbot.engine.services import Services
from prowbot.engine.state.audit import Note, Result, save_notes
from prowbot.github.webhooks import Payload, is_deletion, read_envelope, read_notice, read_payload, repository_in
from prowbot.model.items import ItemRef
from prowbot.model.notices import ItemNotice, Notice, OrgNotice, PushNotice, RepoNotice, StatusNotice
from prowbot.model.stored import from_json, to_json
from prowbot.queue import ClaimedTask, Failure, Outcome


@dataclass(frozen=True, slots=True)
class Dispatcher:
    services: Services
    catalog: Catalog
    guard: RepoGuard

    async def handle(self, task: ClaimedTask) -> Outcome:
        work: HandleWebhook | ReplayWebhook | Reconcile = from_json(task.payload)
        if isinstance(work, Reconcile):
            return await evaluate.look_again(self.services, self._lineup(work.ref.repo), task, work)
        if isinstance(work, ReplayWebhook):
            ref = work.notice.item.ref
            known = await self.services.database.read(partial(load_known, ref=ref))
            return await evaluate.on_notice(self.services, self._lineup(ref.repo), task, None, work.notice, known)
        return await self._on_delivery(task, work)

    async def _on_delivery(self, task: ClaimedTask, work: HandleWebhook) -> Outcome:
        structlog.contextvars.bind_contextvars(delivery=work.delivery)
        arrival = self.services.arrivals.take(work.delivery)
        event, payload, known = await self.services.database.read(partial(_load, work, arrival), brief=True)
        notice = read_notice(event, payload)
        if sender := repository_in(payload):
            sent_at = _sent_at(notice, task.created_at or self.services.clock.now())
            if outcome := await self.guard.check_delivery(task, work, sender, sent_at, is_deletion(event, payload)):
                return outcome
            if notice and sender.name != work.repo:  # it is late, and has a former name
                stored = Rename(sender.name, work.repo).in_json(to_json(notice, type(notice)))
                notice = from_json(stored, type(notice))

        lineup = self._lineup(work.repo)
        match notice:
            case ItemNotice():
                return await evaluate.on_notice(self.services, lineup, task, work.delivery, notice, known)
            case PushNotice() as push:
                return await repo_events.on_push(self.services, lineup, push)
            case RepoNotice() as change:
                return await repo_events.on_change(self.services, change)
            case OrgNotice() as people:
                return await repo_events.on_people(self.services, people)
            case StatusNotice() as status:
                return await repo_events.on_status(self.services, status)
        return Outcome()

    async def give_up(self, task: ClaimedTask, failure: Failure) -> Outcome:
        """Tells whoever caused a delivery that it has become a dead letter."""
        work = from_json(task.payload)
        if not isinstance(work, HandleWebhook) or work.number is None:
            return Outcome()
        event, body = await self.services.database.read(partial(load_delivery, delivery=work.delivery))
        envelope = read_envelope(event, read_payload(body))
        if envelope is None or envelope.sender == await self.services.github.login():
            return Outcome()  # the webhook of our reply could fail in the same way, and so on for ever

        ref = ItemRef(work.repo, work.number)
        apology = replies.about_dead_letter("your last action", failure.public_cause, self.services.public_url)
        reply = replies.combine(str(task.id), [(envelope.sender, apology)])
        note = Note(subject=f"{event} webhook", outcome=Result.FAILED, detail=failure.cause, actor=envelope.sender)

        def record(connection: Connection) -> None:
            outbox.put_once(connection, ref, reply, task.id)
            save_notes(connection, ref, [note], self.services.clock.now(), delivery=work.delivery)

        return Outcome(record, outbox.flushes(ref, [reply]))

    def _lineup(self, repo: str) -> Lineup:
        return self.catalog.lineup(self.services.config, repo)


def _sent_at(notice: Notice | None, received_at: datetime) -> datetime:
    """When the repository last had the webhook's name, as far as we can tell."""
    return min(notice.item.updated_at, received_at) if isinstance(notice, ItemNotice) else received_at


def _load(
    work: HandleWebhook, arrival: tuple[str, Payload] | None, connection: Connection
) -> tuple[str, Payload, Known]:
    known = load_known(connection, ItemRef(work.repo, work.number)) if work.number else Known(None, {})
    if arrival:
        return *arrival, known
    event, body = load_delivery(connection, work.delivery)
    return event, read_payload(body), known
