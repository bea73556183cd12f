"""What GitHub's answers are taken to mean, and which redirects are followed."""

from datetime import timedelta

import pytest

from prowbot.model.errors import Forbidden, Gone, Invalid, LostRace, Moved, NotYet, Refused, Unavailable
from tests.github.scripted import REPO, Reply

COMMENT = "POST /repos/acme/widgets/issues/1/comments"


def redirect(server, status, path):
    return Reply(status, {"message": "Moved Permanently"}, headers={"Location": server.url + path})


@pytest.mark.parametrize(
    ("status", "message", "meaning"),
    [
        (404, "Not Found", Gone),
        (410, "This issue was deleted", Gone),
        (410, "This API version is no longer supported", Unavailable),
        (422, "No commit found for SHA: abc", NotYet),
        (422, "Could not resolve to a node with the global id of 'PR_1'", Gone),
        (422, "Validation Failed", Invalid),
        (403, "Resource not accessible by integration", Forbidden),
        (405, "Base branch was modified. Review and try the merge again.", LostRace),
        (418, "Who knows", Refused),
    ],
)
async def test_each_answer_has_one_meaning(server, client, status, message, meaning):
    server.on(COMMENT, Reply(status, {"message": message}))

    with pytest.raises(meaning):
        await client.writer(REPO).create_comment(1, "hello")


async def test_a_comment_that_was_too_quick_pauses_comments_and_nothing_else(server, client, clock):
    too_quick = {"message": "Validation Failed", "errors": [{"message": "was submitted too quickly"}]}
    server.on(COMMENT, Reply(422, too_quick))
    server.on("POST /repos/acme/widgets/issues/1/labels", Reply(200, []))
    writer = client.writer(REPO)

    for _ in range(2):
        with pytest.raises(Unavailable) as raised:
            await writer.create_comment(1, "hello")
    await writer.add_labels(1, ["bug"])

    assert raised.value.until == clock.now() + timedelta(minutes=1)
    assert server.lines.count(COMMENT) == 1


@pytest.mark.parametrize("status", [301, 302, 307])
async def test_a_write_follows_its_repository_and_the_move_is_announced(server, client, status):
    moves = []

    async def note(name, id):
        moves.append((name, id))

    client.when_repository_moves(note)
    server.on(COMMENT, redirect(server, status, "/repositories/7/issues/1/comments"))
    server.on("GET /repos/acme/widgets", redirect(server, 301, "/repositories/7"))
    server.on("POST /repositories/7/issues/1/comments", Reply(201, {"id": 1}))

    await client.writer(REPO).create_comment(1, "hello")

    assert server.calls[-1].body == {"body": "hello"}
    assert moves == [(REPO, 7)]


@pytest.mark.parametrize("number", [1, 5])
@pytest.mark.parametrize("is_renamed_too", [False, True])
async def test_a_write_never_follows_a_transferred_issue(server, client, number, is_renamed_too):
    elsewhere = f"/repositories/8/issues/{number}/comments"
    itself = redirect(server, 301, "/repositories/7") if is_renamed_too else Reply(200, {"id": 7})
    server.on(COMMENT, redirect(server, 307, elsewhere))
    server.on("GET /repos/acme/widgets", itself)

    with pytest.raises(Moved) as raised:
        await client.writer(REPO).create_comment(1, "hello")

    assert raised.value.location == elsewhere
    assert [line for line in server.lines if line.startswith("POST")] == [COMMENT]


async def test_redirects_that_go_round_are_followed_once(server, client):
    server.on("GET /repos/acme/widgets/pulls/1", redirect(server, 301, "/repositories/7/pulls/1"))
    server.on("GET /repositories/7/pulls/1", redirect(server, 301, "/repos/acme/widgets/pulls/1"))

    with pytest.raises(Moved):
        await client.reader(REPO).items.pull(1)

    assert len(server.calls) == 2
