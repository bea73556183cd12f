import json
import shutil

import pytest
from structlog.testing import capture_logs

from prowbot.db.maintenance import PROBE_BYTES, probe_transactions
from prowbot.web import health
from tests.web.test_hook import no_room_to_grow

pytestmark = pytest.mark.parametrize("database_kind", ["sqlite"])


@pytest.fixture
def large(hold):
    return json.dumps(json.loads(hold) | {"padding": list(range(50_000))}).encode()


def delete(file):
    file.unlink()


def delete_journal(file):
    file.with_name(f"{file.name}-wal").unlink()


def replace_with_a_copy(file):
    shutil.copy(file, file.with_suffix(".copy")).replace(file)


@pytest.mark.parametrize("lose", [delete, delete_journal, replace_with_a_copy])
async def test_nothing_is_acknowledged_into_a_database_that_has_lost_its_name(bot, client, hold, lose):
    lose(bot.app.credentials.settings.sqlite_file)

    with capture_logs() as log:
        statuses = [(await client.get("/readyz"))[0], (await client.post(hold))[0]]
    await bot.stop()

    assert statuses == [503, 503]
    assert log[0]["log_level"] == "error"
    assert "deleted or replaced" in log[0]["cause"]


async def test_a_full_disk_is_not_ready_until_it_has_room_again(bot, client, large, monkeypatch):
    monkeypatch.setattr(health, "WRITE_SECONDS", 0)

    async with no_room_to_grow(bot.app.services.database):
        await client.post(large)
        assert (await client.get("/readyz"))[0] == 503
        assert "prowbot_database_up 0.0" in (await client.get("/metrics"))[1]

    assert (await client.get("/readyz"))[0] == 200


async def test_asking_again_and_again_costs_a_full_disk_one_test_write(bot, client, large, monkeypatch):
    sizes = []

    def probe(now, size):
        sizes.append(size)
        return probe_transactions(now, size)

    monkeypatch.setattr(health, "WRITE_SECONDS", 3600)
    monkeypatch.setattr(health, "probe_transactions", probe)

    async with no_room_to_grow(bot.app.services.database):
        await client.post(large)
        statuses = [(await client.get("/readyz"))[0] for _ in range(5)]

    assert statuses == [503] * 5
    assert sizes.count(PROBE_BYTES) == 1
