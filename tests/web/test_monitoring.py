import pytest

from tests.harness.databases import on_both_databases


@pytest.mark.parametrize("database_kind", ["postgresql"])
async def test_only_readiness_depends_on_the_database(client, postgres):
    async def statuses():
        return [(await client.get(path))[0] for path in ("/healthz", "/readyz", "/metrics")]

    with postgres.stopped():
        assert await statuses() == [200, 503, 200]
    assert await statuses() == [200, 200, 200]


@on_both_databases
async def test_metrics_show_refusals_and_waiting_work_and_name_nobody(bot, client, github, pull, bob):
    outage = github.fail(502, "POST", "/labels")
    await bob.comment(pull, "/hold")
    await bot.wait(seconds=30)
    await client.post(b"{}", secret="wrong")

    _, text = await client.get("/metrics")

    assert {
        'prowbot_webhooks_total{status="403"} 1.0',
        'prowbot_tasks{pool="events"} 0.0',
        'prowbot_tasks{pool="writes"} 1.0',
        'prowbot_oldest_task_seconds{pool="writes"} 30.0',
        "prowbot_dead_letters 0.0",
    } <= set(text.splitlines())
    assert "prowbot_github_requests_left{" in text
    assert [word for word in ("acme", "bob", github.token) if word in text] == []
    outage.end()
    await bot.wait(minutes=1)
