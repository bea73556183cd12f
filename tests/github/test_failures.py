import asyncio
import logging
import socket
import subprocess
import sys

import pytest

from prowbot.github import Token, http_client
from prowbot.model.errors import Refused, Unavailable, Unreadable
from tests.github.scripted import REPO, ROOT, Reply
from tests.harness.databases import until

COMMENT = f"POST {ROOT}/issues/1/comments"


@pytest.mark.parametrize(
    "reply",
    [
        Reply(500, {"message": "Server Error"}),
        Reply(502, b"<html>Bad Gateway</html>"),
        Reply(200, b"<html>Sign in to the network</html>"),
        Reply(403, b"<html>Blocked</html>"),
        Reply(201, b'{"id": 1'),
        Reply(201),
        Reply(401, {"message": "Bad credentials"}),
    ],
)
async def test_an_outage_is_unavailable_and_the_write_is_not_repeated(server, client, reply):
    server.on(COMMENT, reply)

    with pytest.raises(Unavailable) as raised:
        await client.writer(REPO).create_comment(1, "hello")

    assert raised.value.until is None
    assert server.lines == [COMMENT]


async def test_a_proxys_404_is_not_taken_for_a_label_that_is_gone(server, client):
    server.on(f"DELETE {ROOT}/issues/1/labels/lgtm", Reply(404, b"<html>No such page</html>"))

    with pytest.raises(Unavailable, match="not JSON"):
        await client.writer(REPO).remove_label(1, "lgtm")


async def test_a_refused_connection_is_unavailable(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = connect(f"http://127.0.0.1:{deaf.getsockname()[1]}", Token("secret-token"))

        with pytest.raises(Unavailable, match="ConnectorError"):
            await client.login()


async def test_an_answer_that_never_comes_is_unavailable(server, client, monkeypatch):
    monkeypatch.setattr(http_client, "TIMEOUT_SECONDS", 1)
    released = asyncio.Event()
    server.on(COMMENT, Reply(201, {"id": 1}, after=released))

    with pytest.raises(Unavailable, match="Timeout"):
        await client.writer(REPO).create_comment(1, "hello")

    released.set()
    assert server.lines == [COMMENT]


async def test_a_write_whose_connection_breaks_is_not_repeated(server, client):
    removal = f"DELETE {ROOT}/issues/1/labels/lgtm"
    server.on(removal, Reply(200, []), Reply(hangs_up=True), Reply(200, []))
    await client.writer(REPO).remove_label(1, "lgtm")  # so that the next is on a kept connection

    with pytest.raises(Unavailable, match="ConnectionError"):
        await client.writer(REPO).remove_label(1, "lgtm")

    assert server.lines == [removal, removal]


async def test_an_answer_that_is_not_ready_is_not_waited_for(server, client):
    server.on("GET /user", Reply(202, {}), Reply(200, {"login": "bot"}))

    with pytest.raises(Unavailable, match="still working"):
        await client.login()


async def test_a_refusal_carries_the_status_and_githubs_details(server, client):
    errors = [{"message": "Body is too long"}, {"resource": "Comment", "field": "body", "code": "invalid"}, "No"]
    server.on(COMMENT, Reply(422, {"message": "Validation Failed", "errors": errors}))

    with pytest.raises(Refused) as raised:
        await client.writer(REPO).create_comment(1, "hello")

    assert raised.value.status == 422
    assert str(raised.value) == "Validation Failed: Body is too long; Comment body invalid; No"


@pytest.mark.parametrize("status", [301, 302, 307])
async def test_a_redirect_to_another_server_is_refused(server, start_server, client, status):
    other = await start_server()
    server.on(COMMENT, Reply(status, headers={"Location": other.url.replace("127.0.0.1", "localhost") + "/user"}))

    with pytest.raises(Refused) as raised:
        await client.writer(REPO).create_comment(1, "hello")

    assert raised.value.status == status
    assert other.calls == []


async def test_an_answer_of_the_wrong_shape_names_the_field(server, client):
    server.on("GET /user", Reply(200, {"login": 7}))

    with pytest.raises(Unreadable, match="GET /user: login"):
        await client.login()


async def test_the_token_reaches_no_message_or_log(server, client, caplog):
    caplog.set_level(logging.DEBUG)
    server.on("GET /user", Reply(401, {"message": "Bearer secret-token is unknown"}))

    with pytest.raises(Unavailable) as raised:
        await client.login()

    assert server.calls[0].headers["Authorization"] == "Bearer secret-token"
    assert "secret-token" not in f"{raised.value} {caplog.text} {Token('secret-token')!r}"


async def test_without_credentials_every_call_says_what_to_set(server, connect):
    client = connect(server.url, None)

    for call in (client.login(), client.reader(REPO).items.get(1), client.writer(REPO).add_labels(1, ["lgtm"])):
        with pytest.raises(Unavailable, match="PROWBOT_GITHUB_TOKEN"):
            await call

    assert server.calls == []


async def test_a_closed_client_is_unavailable(client):
    await client.aclose()

    with pytest.raises(Unavailable, match="closed"):
        await client.login()


async def test_requests_that_wait_their_turn_are_unavailable_once_it_closes(server, client, monkeypatch):
    monkeypatch.setattr(http_client, "CONNECTIONS", 1)
    server.on(COMMENT, Reply(201, {"id": 1}, after=asyncio.Event()))
    writes = asyncio.gather(*(client.writer(REPO).create_comment(1, "hello") for _ in range(3)), return_exceptions=True)
    await until(lambda: server.calls)

    await client.aclose()

    assert [type(error) for error in await writes] == [Unavailable] * 3
    assert server.lines == [COMMENT]


def test_an_api_url_without_a_scheme_is_refused_at_once(connect):
    with pytest.raises(ValueError, match="API URL"):
        connect("localhost/api/v3", None)


async def test_concurrent_writes_each_arrive_once(server, client):
    server.on(COMMENT, Reply(201, {"id": 1}))

    await asyncio.gather(*(client.writer(REPO).create_comment(1, str(n)) for n in range(100)))

    assert sorted(int(call.body["body"]) for call in server.calls) == list(range(100))


def test_start_up_does_not_import_pygithub():
    program = (
        "import sys, prowbot.app;"
        "prowbot.github.GitHub('http://127.0.0.1', None, None).admin;"
        "print('github' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
