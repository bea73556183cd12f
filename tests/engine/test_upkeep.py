from prowbot.db.tables import AuditRow, CacheRow, DeadLetterRow, DeliveryRow
from prowbot.engine.queue import store
from prowbot.engine.work import Delivered
from tests.harness.databases import on_both_databases

pytestmark = on_both_databases


async def numbers_with_payloads(bot):
    return {delivery.number for delivery in await bot.rows(DeliveryRow)}


async def test_old_payloads_and_cached_reads_go_and_the_audit_stays(bot, repo, pull, erin):
    audit = await bot.rows(AuditRow)
    await bot.wait(days=13)
    assert await bot.rows(CacheRow)
    recent = await erin.open_issue(repo)
    assert await numbers_with_payloads(bot) == {pull.number, recent.number}

    await bot.wait(days=1, hours=1)

    assert await numbers_with_payloads(bot) == {recent.number}
    assert await bot.rows(CacheRow) == []
    assert audit
    assert (await bot.rows(AuditRow))[: len(audit)] == audit


async def test_a_payload_stays_for_as_long_as_a_task_or_a_dead_letter_needs_it(bot, repo, erin, clock):
    waiting, dead, _ = [await erin.open_issue(repo) for _ in range(3)]
    task, given_up = (Delivered("any", "acme/widget", issue.number).task() for issue in (waiting, dead))
    with bot.app.services.database.transaction() as connection:
        store.enqueue(connection, [task], clock.now().replace(year=2099))
        letter = {"pool": given_up.pool, "lane": given_up.lane, "payload": "", "error": "", "died_at": clock.now()}
        connection.execute(DeadLetterRow.__table__.insert(), letter)

    await bot.wait(days=15)

    assert await numbers_with_payloads(bot) == {waiting.number, dead.number}
    await bot.take_dead_letters()
