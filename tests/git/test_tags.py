import asyncio

import pytest
from aiohttp import web

from prowbot.model.errors import Unavailable


async def tagged(mirrors, remote, name):
    async with mirrors.open("acme/widgets", remote) as mirror:
        await mirror.fetch_tags()
        return await mirror.tagged(name)


def fetches(host):
    return sum(path.endswith("/info/refs") for path in host.paths)


async def test_those_who_wait_together_share_a_fetch_that_began_after_they_asked(mirrors, origin, host):
    origin.git("tag", "v1")
    async with mirrors.open("acme/widgets", host.remote) as mirror:
        await mirror.fetch_tags()
        origin.git("tag", "v2")
        waiting = asyncio.gather(*(tagged(mirrors, host.remote, "v2") for _ in range(4)))
        await asyncio.sleep(0)

    assert await waiting == [origin.tip()] * 4
    assert fetches(host) == 2


async def test_a_tag_that_is_in_the_way_of_a_new_one_goes_first(mirrors, origin):
    origin.git("tag", "v1")
    await tagged(mirrors, origin.remote, "v1")
    origin.git("tag", "-d", "v1")
    origin.git("tag", "v1/again")

    assert await tagged(mirrors, origin.remote, "v1/again") == origin.tip()
    assert await tagged(mirrors, origin.remote, "v1") is None


async def test_a_fetch_that_a_change_of_tags_cuts_short_is_tried_again(mirrors, origin, host, monkeypatch):
    origin.git("tag", "v1")
    backend = host.backend

    async def without_the_commit(request):
        if b"command=fetch" not in await request.read():
            return await backend(request)
        error = b"ERR upload-pack: not our ref " + origin.tip().encode()
        return web.Response(
            body=b"%04x%b" % (len(error) + 4, error), content_type="application/x-git-upload-pack-result"
        )

    monkeypatch.setattr(host, "backend", without_the_commit)

    with pytest.raises(Unavailable, match="a tag changed"):
        await tagged(mirrors, host.remote, "v1")
