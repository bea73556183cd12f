"""Plugins call routes that the adapter has no method for, and get the same care as its own calls."""

import pytest

from prowbot.model.errors import Forbidden, Gone, Invalid, Refused, Unavailable
from tests.github.scripted import REPO, ROOT, Reply

LABEL = "/repos/{owner}/{repo}/labels/{name}"
COMMENTS = "/repos/{owner}/{repo}/issues/{issue_number}/comments"


async def test_a_value_stays_one_segment_of_the_path(client, server):
    server.on(f"GET {ROOT}/labels/..%2Fhooks%3Fa%3D%7Bb%7D", Reply(body={"color": "ff0000"}))

    assert await client.reader(REPO).get(LABEL, name="../hooks?a={b}") == {"color": "ff0000"}
    with pytest.raises(Gone):
        await client.reader(REPO).get(LABEL, name="..")
    assert len(server.calls) == 1


async def test_other_parameters_are_the_query_and_an_unchanged_answer_is_reused(client, server):
    server.on(f"GET {ROOT}/branches?protected=true", Reply(body=[1], headers={"ETag": '"a"'}), Reply(304))

    for _ in range(2):
        assert await client.reader(REPO).get("/repos/{owner}/{repo}/branches", protected=True) == [1]

    assert server.calls[1].headers["If-None-Match"] == '"a"'


async def test_every_page_of_a_list_is_read(client, server):
    runs, link = f"{ROOT}/actions/runs", {"Link": '<https://elsewhere.invalid/x?page=2>; rel="next"'}
    server.on(f"GET {runs}?branch=main&per_page=100", Reply(body={"workflow_runs": [{"id": 1}]}, headers=link))
    server.on(f"GET {runs}?page=2", Reply(body={"workflow_runs": [{"id": 2}]}))

    rows = await client.reader(REPO).get_all("/repos/{owner}/{repo}/actions/runs", "workflow_runs", branch="main")

    assert rows == [{"id": 1}, {"id": 2}]


async def test_a_write_sends_other_parameters_as_its_body(client, server):
    server.on(f"POST {ROOT}/issues/7/comments", Reply(201, {"id": 3}), Reply(502), Reply(422, {"message": "No"}))
    writer = client.writer(REPO)

    assert await writer.request("POST", COMMENTS, issue_number=7, body="Hi") == {"id": 3}
    assert server.calls[0].body == {"body": "Hi"}
    for error in (Unavailable, Invalid):
        with pytest.raises(error):
            await writer.request("POST", COMMENTS, issue_number=7, body="Hi")


async def test_background_comments_keep_to_their_share_of_the_budget(client, server):
    server.on(f"POST {ROOT}/issues/7/comments", Reply(201, {"id": 3}))
    writer = client.writer(REPO, background=True)
    for _ in range(40):
        await writer.request("POST", COMMENTS, issue_number=7, body="Hi")

    with pytest.raises(Unavailable, match="kept for people's commands"):
        await writer.request("POST", COMMENTS, issue_number=7, body="Hi")


async def test_a_writer_cannot_be_aimed_at_another_repository(client, server):
    with pytest.raises(ValueError, match="only its own repository"):
        await client.writer(REPO).request("DELETE", "/repos/acme/other/labels/bug")
    with pytest.raises(ValueError, match="filled in already"):
        await client.writer(REPO).request("DELETE", LABEL, repo="other", name="bug")

    assert server.calls == []


async def test_nothing_is_written_to_a_repository_whose_name_has_changed_hands(client, server):
    async def refuse(*_):
        raise Refused("another repository has this name now", 409)

    client.check_repositories_with(refuse, refuse)

    with pytest.raises(Refused, match="another repository"):
        await client.writer(REPO).request("DELETE", LABEL, name="bug")
    with pytest.raises(Refused, match="another repository"):
        await client.writer(REPO).graphql("mutation { pinIssue }")
    assert server.calls == []


@pytest.mark.parametrize(
    "document", ["mutation { x }", "# Pins it\n  mutation Pin { x }", 'fragment F on I { a(b: "#") } mutation{x}']
)
async def test_a_reader_sends_no_mutation(client, server, document):
    with pytest.raises(ValueError, match="is a write"):
        await client.reader(REPO).graphql(document)

    assert server.calls == []


@pytest.mark.parametrize(
    ("kind", "error"), [("NOT_FOUND", Gone), ("FORBIDDEN", Forbidden), ("RATE_LIMITED", Unavailable), (None, Invalid)]
)
async def test_graphql_gives_its_data_or_raises_its_errors(client, server, kind, error):
    failure = Reply(body={"data": None, "errors": [{"type": kind, "message": "It failed."}]})
    server.on("POST /api/graphql", Reply(body={"data": {"viewer": 1}}), failure)

    assert await client.reader(REPO).graphql("query($n: Int) { viewer }", n=1) == {"viewer": 1}
    assert server.calls[0].body["variables"] == {"n": 1}
    with pytest.raises(error, match="It failed"):
        await client.reader(REPO).graphql("{ viewer }")
