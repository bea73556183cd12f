import asyncio

import pytest

from prowbot.github.http_client import RequestLimit


@pytest.fixture
async def requests():
    """Starts requests that hang, and gives those that went out."""
    limit, tasks = RequestLimit(8), []

    async def hang(path, sent):
        async with limit.slot_for(path):
            sent.append(asyncio.current_task())
            await asyncio.Event().wait()

    async def start(path, count):
        sent = []
        tasks.extend(asyncio.create_task(hang(path, sent)) for _ in range(count))
        await asyncio.sleep(0)
        return sent

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def test_one_repository_gets_the_whole_limit_and_others_still_get_through(requests):
    assert len(await requests("/api/v3/repos/acme/slow/issues/1/labels", 50)) == 8

    assert len(await requests("/api/v3/repos/ACME/slow?page=2", 1)) == 0
    assert len(await requests("/api/v3/repos/acme/calm/pulls/1", 5)) == 2
    assert len(await requests("/api/v3/orgs/acme/members", 1)) == 1


async def test_the_total_has_a_bound(requests):
    sent = [await requests(f"/repos/acme/{number}/pulls", 10) for number in range(30)]

    assert sum(map(len, sent)) == 24


async def test_a_cancelled_request_gives_its_place_to_the_next(requests):
    sent = await requests("/repos/acme/slow/pulls", 9)

    sent[0].cancel()
    await asyncio.wait([sent[0]])
    await asyncio.sleep(0)

    assert len(sent) == 9


async def test_one_organisations_hanging_requests_hold_up_no_other(requests):
    await requests("/orgs/slow/members/bob", 50)

    assert len(await requests("/orgs/calm/members/bob", 1)) == 1
