import logging

import pytest

from prowbot.github import Token
from prowbot.model.errors import Forbidden, Gone, Invalid, Unavailable
from prowbot.model.repos import Label
from tests.github.scripted import REPO, ROOT, Reply

BUG = Label("bug", "ff0000", "Broken")
CREATE = f"POST {ROOT}/labels"


@pytest.fixture
async def labels(server, client):
    server.on(f"GET {ROOT}", Reply(200, {"id": 1, "full_name": REPO, "owner": {"id": 2}}))
    labels = await client.admin.labels(REPO)
    server.calls.clear()
    return labels


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(500, {"message": "Server Error"}), Unavailable),
        (Reply(404, b"<html>No such page</html>"), Unavailable),
        (Reply(hangs_up=True), Unavailable),
        (Reply(301, headers={"Location": "http://localhost:1/labels"}), Unavailable),
        (Reply(403, {"message": "Resource not accessible by integration"}), Forbidden),
        (Reply(404, {"message": "Not Found"}), Gone),
        (Reply(422, {"message": "Validation Failed"}), Invalid),
    ],
)
async def test_a_failure_has_its_usual_meaning_and_is_not_retried(server, labels, reply, error):
    server.on(CREATE, reply)

    with pytest.raises(error):
        await labels.create(BUG)

    assert server.lines == [CREATE]
    assert server.calls[0].headers["X-GitHub-Api-Version"] == "2022-11-28"


async def test_a_rate_limit_holds_back_later_requests_of_either_kind(server, client, labels):
    server.on(CREATE, Reply(429, {"message": "Slow down"}, {"Retry-After": "60"}))

    for call in (labels.create(BUG), labels.defined(), client.login()):
        with pytest.raises(Unavailable, match="rate limit"):
            await call

    assert server.lines == [CREATE]


async def test_a_label_named_like_a_parent_folder_is_never_taken_for_the_repository(server, labels):
    await labels.delete("..")
    with pytest.raises(Gone):
        await labels.update("..", BUG)

    assert server.calls == []


async def test_pages_are_read_without_following_links(server, labels):
    rows = [{"name": str(number), "color": "ff0000", "description": None} for number in range(101)]
    server.on(f"GET {ROOT}/labels?per_page=100", Reply(200, rows[:100], {"Link": '<http://localhost:1/>; rel="next"'}))
    server.on(f"GET {ROOT}/labels?page=2&per_page=100", Reply(200, rows[100:]))

    assert [label.name for label in await labels.defined()] == [row["name"] for row in rows]
    assert len(server.calls) == 2


async def test_labels_are_changed_under_a_repositorys_former_name(simulator, repo, connect):
    await repo.rename("gadgets")
    labels = await connect(simulator.api_url, Token(simulator.token)).admin.labels(REPO)

    await labels.create(BUG)

    assert repo.label_looks["bug"] == ("ff0000", "Broken")


async def test_a_classic_token_has_scopes(server, client):
    server.on("GET /user", Reply(200, {"login": "bot"}, {"X-OAuth-Scopes": "repo, read:org"}))

    assert await client.admin.token_scopes() == {"repo", "read:org"}


async def test_the_manifests_code_and_the_apps_key_reach_no_message_or_log(server, connect, caplog):
    caplog.set_level(logging.DEBUG)
    app = dict.fromkeys(["slug", "pem", "webhook_secret", "client_id", "client_secret"], "secret-key") | {"id": 1}
    server.on("POST /app-manifests/secret-code/conversions", Reply(hangs_up=True), Reply(502), Reply(201, app))
    admin, messages = connect(server.url, None).admin, []

    for _ in range(2):
        with pytest.raises(Unavailable) as raised:
            await admin.finish_creating_app("secret-code")
        messages.append(str(raised.value))
    created = await admin.finish_creating_app("secret-code")

    assert created.pem.get_secret_value() == "secret-key"
    messages += [record.getMessage() for record in caplog.records if record.name != "aiohttp.access"]
    assert "secret-" not in " ".join(messages)
