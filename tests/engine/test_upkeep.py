from collections import Counter

import pytest
from sqlalchemy import event, insert, update

from prowbot.config import ConfigError
from prowbot.db.maintenance import BATCH
from prowbot.db.tables import AuditRow, CacheRow, DeadLetterRow, DeliveryRow, OutboxRow
from prowbot.engine.events.queued import HandleWebhook
from prowbot.engine.outbox import outbox
from prowbot.engine.plugin.registry import PluginRegistry
from prowbot.model.effects import SetLabel, SetStatus
from prowbot.model.items import ItemRef
from prowbot.queue import store
from tests.harness.databases import on_both_databases

pytestmark = on_both_databases


async def numbers_with_payloads(bot):
    return {delivery.number for delivery in await bot.rows(DeliveryRow)}


async def cached_reads(bot):
    """The bot also keeps its last reading of the clock there, and may write that at any moment."""
    return [row for row in await bot.rows(CacheRow) if row.key != "clock"]


async def test_old_payloads_and_cached_reads_go_and_the_audit_stays(bot, repo, pull, erin):
    audit = await bot.rows(AuditRow)
    await bot.wait(days=13)
    assert await cached_reads(bot)
    recent = await erin.open_issue(repo)
    assert await numbers_with_payloads(bot) == {pull.number, recent.number}

    await bot.wait(days=1, hours=1)

    assert await numbers_with_payloads(bot) == {recent.number}
    assert await cached_reads(bot) == []
    assert audit
    assert (await bot.rows(AuditRow))[: len(audit)] == audit


async def test_a_payload_stays_for_as_long_as_a_task_or_a_dead_letter_needs_it(bot, repo, erin, clock):
    waiting, dead, _ = [await erin.open_issue(repo) for _ in range(3)]
    task, given_up = (HandleWebhook("any", "acme/widget", issue.number).queued() for issue in (waiting, dead))
    with bot.app.services.database.transaction() as connection:
        store.enqueue(connection, [task], clock.now().replace(year=2099))
        letter = {"pool": given_up.pool, "lane": given_up.lane, "payload": "", "error": "", "died_at": clock.now()}
        connection.execute(DeadLetterRow.__table__.insert(), letter)

    await bot.wait(days=15)

    assert await numbers_with_payloads(bot) == {waiting.number, dead.number}
    await bot.take_dead_letters()


@pytest.mark.config(prowbot_yaml="retention: {payloads: 20d}")
async def test_payloads_are_kept_as_configured_and_go_a_batch_to_a_transaction(bot, clock):
    database = bot.app.services.database
    alike = {"event": "star", "action": "", "repo": "acme/widget", "received_at": clock.now(), "body": b""}
    with database.transaction() as connection:
        connection.execute(insert(DeliveryRow).values(alike), [{"id": str(each)} for each in range(2 * BATCH + 1)])
    await bot.wait(days=19)
    assert len(await bot.rows(DeliveryRow)) == 2 * BATCH + 1
    run = []
    event.listen(
        database.engine, "before_cursor_execute", lambda *call: run.append((call[0].get_transaction(), call[2]))
    )

    await bot.wait(days=2)

    assert await bot.rows(DeliveryRow) == []
    deletions = Counter(transaction for transaction, sql in run if sql.startswith("DELETE FROM deliveries"))
    assert list(deletions.values()) == [BATCH, BATCH, 1]


async def test_of_the_outbox_only_statuses_that_were_sent_long_ago_go(bot, clock):
    ref, database = ItemRef("acme/widget", 1), bot.app.services.database
    sent, unsent = (SetStatus(sha, "unit", "success", "") for sha in ("sent", "unsent"))
    label = SetLabel("lgtm")
    with database.transaction() as connection:
        outbox.put(connection, ref, [outbox.PlannedWrite(write) for write in (sent, unsent, label)], 1, may_exist=False)
        settled = update(OutboxRow).where(OutboxRow.target != unsent.target)
        connection.execute(settled.values(pending=False, applied_at=clock.now()))

    await bot.wait(days=15)

    assert {row.target for row in await bot.rows(OutboxRow)} == {unsent.target, label.target}


async def test_payloads_cannot_be_kept_for_less_than_github_redelivers(bot):
    bot.configure("hold", prowbot_yaml="retention: {payloads: 7d}")

    with pytest.raises(ConfigError, match="at least 8d"):
        PluginRegistry(bot.plugins).load_config(bot.config_dir)
