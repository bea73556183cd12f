import pytest

from prowbot.github import Token, rate_limited_client
from prowbot.model.errors import Refused, Unreadable
from tests.github.scripted import REPO, ROOT, Reply

FIRST = f"GET {ROOT}/labels?per_page=100"
SECOND = f"GET {ROOT}/labels?page=2&per_page=100"


def page(names, etag=None, next_url=None):
    headers = {"ETag": etag} if etag else {}
    if next_url:
        headers["Link"] = f'<{next_url}0>; rel="last", <{next_url}>; rel="next"'
    return Reply(200, [{"name": name} for name in names], headers)


async def test_a_304_keeps_the_link_that_it_leaves_out(server, client):
    server.on(FIRST, page("a", '"1"', f"{server.url}/repositories/1/labels?per_page=100&page=2"), Reply(304))
    server.on(SECOND, page("b", '"2"'), Reply(304))

    assert await client.reader(REPO).items.label_names() == ("a", "b")
    assert await client.reader(REPO).items.label_names() == ("a", "b")
    assert [call.headers.get("If-None-Match") for call in server.calls] == [None, None, '"1"', '"2"']


async def test_an_unchanged_full_page_may_have_gained_a_successor(server, client):
    hundred = [str(n) for n in range(100)]
    server.on(FIRST, page(hundred, '"1"'), Reply(304))
    server.on(SECOND, page(["new"]))

    assert await client.reader(REPO).items.label_names() == tuple(hundred)
    assert await client.reader(REPO).items.label_names() == (*hundred, "new")
    assert server.lines == [FIRST, FIRST, SECOND]


async def test_a_link_never_leads_to_another_server_or_route(server, start_server, client):
    other = await start_server()
    server.on(FIRST, page("a", next_url=f"{other.url}/user?page=2&per_page=100"))
    server.on(SECOND, page("b"))

    assert await client.reader(REPO).items.label_names() == ("a", "b")
    assert other.calls == []


async def test_links_that_go_round_are_unreadable(server, client):
    server.on(FIRST, page("a", next_url=f"{server.url}{ROOT}/labels?per_page=100"))

    with pytest.raises(Unreadable, match="circle"):
        await client.reader(REPO).items.label_names()


async def test_the_cache_is_bounded_in_bytes(server, connect, monkeypatch):
    monkeypatch.setattr(rate_limited_client, "CACHE_BYTES", 10_000)
    client = connect(server.url, Token("secret-token"))
    for name, size in {"old": 6_000, "new": 6_000, "huge": 20_000}.items():
        server.on(f"GET /repos/acme/{name}/labels?per_page=100", page(["x" * size], '"1"'))

    for name in ("old", "new", "huge", "new", "huge", "old"):
        await client.reader(f"acme/{name}").items.label_names()

    assert ["If-None-Match" in call.headers for call in server.calls[3:]] == [True, False, False]


async def test_a_name_stays_one_segment_of_the_path(server, client):
    line = f"DELETE {ROOT}/issues/1/labels/..%2F..%2F2%3Fa%3Db%23%20%252e%C3%A9"
    server.on(line, Reply(200, []))

    await client.writer(REPO).remove_label(1, "../../2?a=b# %2eé")

    assert server.lines == [line]


@pytest.mark.parametrize("name", ["", ".", ".."])
async def test_a_name_that_would_move_the_path_is_never_sent(server, client, name):
    reader = client.reader(REPO)

    assert not await reader.people.is_collaborator(name)
    assert not (await reader.people.access(name)).can_write
    assert not await reader.people.is_member(name)
    assert not await reader.people.in_team(name, "alice")
    assert await reader.contents.tip(f"release/{name}/main") is None
    with pytest.raises(Refused, match="cannot address"):
        await client.writer(REPO).remove_label(1, name)

    assert server.calls == []
