from datetime import UTC, datetime

import pytest

from prowbot.model.errors import Refused
from prowbot.model.items import TextKind
from tests.github.scripted import REPO, ROOT, Reply


@pytest.fixture
async def pull(repo, alice):
    return await alice.open_pull(repo)


async def test_labels_are_added_and_removed_without_touching_others(simulator, writer, alice, pull):
    await alice.label(pull, "theirs")

    await writer.add_labels(pull.number, ["lgtm", "do-not-merge/hold"])
    await writer.remove_label(pull.number, "do-not-merge/hold")
    await writer.remove_label(pull.number, "do-not-merge/hold")

    assert pull.labels == {"theirs", "lgtm"}
    assert [call.status for call in simulator.calls] == [200, 200, 404]


async def test_nothing_to_write_costs_no_request(simulator, writer):
    for write in (writer.add_labels, writer.assign, writer.unassign, writer.request_reviews):
        await write(1, [])

    assert simulator.calls == []


async def test_a_write_is_dated_by_github_or_else_by_the_clock(server, client, clock):
    dated = Reply(200, [], {"Date": "Tue, 01 Jan 2030 08:00:05 GMT"})
    server.on(f"POST {ROOT}/issues/1/labels", dated, Reply(200, [], {"Date": ""}))

    assert (await client.writer(REPO).add_labels(1, ["a"])).at == datetime(2030, 1, 1, 8, 0, 5, tzinfo=UTC)
    assert (await client.writer(REPO).add_labels(1, ["a"])).at == clock.now()


async def test_assignees_that_github_leaves_out_are_reported(simulator, writer, pull):
    written = await writer.assign(pull.number, ["ALICE", "no-such-user"])

    assert (pull.assignees, written.dropped) == ({"Alice"}, {"no-such-user"})
    assert len(simulator.calls) == 1


async def test_assignees_go_ten_to_a_request(simulator, repo, writer, pull):
    logins = [f"user{n}" for n in range(11)]
    for login in logins:
        repo.add_member(simulator.person(login))

    assert (await writer.assign(pull.number, logins)).dropped == {"user10"}
    await writer.unassign(pull.number, logins)

    assert pull.assignees == set()
    assert [len(call.body["assignees"]) for call in simulator.calls] == [10, 1, 10, 1]


async def test_people_and_teams_are_asked_and_excused_together(simulator, repo, writer, bob, pull):
    repo.add_team("api", [bob])

    assert (await writer.request_reviews(pull.number, ["bob", "Acme/api"])).dropped == set()
    assert pull.reviewers == {"bob", "acme/api"}
    await writer.withdraw_review_requests(pull.number, ["bob", "acme/api"])

    assert pull.reviewers == set()
    assert len(simulator.calls) == 2


async def test_one_bad_reviewer_does_not_spoil_the_rest(simulator, writer, bob, pull):
    written = await writer.request_reviews(pull.number, ["alice", "bob", "no-such-user"])

    assert (pull.reviewers, written.dropped) == ({"bob"}, {"alice", "no-such-user"})
    assert [call.status for call in simulator.calls] == [422, 422, 201, 422]


async def test_another_organisations_team_is_not_taken_for_ours(simulator, repo, writer, bob, pull):
    repo.add_team("api", [bob])

    assert (await writer.request_reviews(pull.number, ["other/api"])).dropped == {"other/api"}
    assert simulator.calls == []


async def test_closing_and_reopening(simulator, repo, writer, alice, pull):
    issue = await alice.open_issue(repo)

    await writer.set_state(issue.number, is_pull=False, open=False, reason="not_planned")
    await writer.set_state(pull.number, is_pull=True, open=False)
    assert (issue.state, issue.state_reason, pull.state) == ("closed", "not_planned", "closed")
    await writer.set_state(pull.number, is_pull=True, open=True)

    assert pull.state == "open"
    assert len(simulator.calls) == 3


async def test_a_comments_life(simulator, writer, pull):
    written = await writer.create_comment(pull.number, "first")
    await writer.edit_comment(written.id, "second 😀")
    assert [(comment.id, comment.body) for comment in pull.comments] == [(written.id, "second 😀")]

    await writer.delete_comment(written.id)
    await writer.delete_comment(written.id)
    with pytest.raises(Refused) as raised:
        await writer.edit_comment(written.id, "third")

    assert (raised.value.status, pull.comments) == (404, [])
    assert len(simulator.calls) == 5


async def test_each_kind_of_text_but_a_review_takes_a_reaction(simulator, writer, bob, pull):
    comment = await bob.comment(pull, "hello")
    on_code = await bob.comment_on_code(pull, "here")

    await writer.react(pull.number, TextKind.DESCRIPTION, 0)
    await writer.react(pull.number, TextKind.COMMENT, comment.id, "eyes")
    await writer.react(pull.number, TextKind.CODE_COMMENT, on_code.id, "rocket")
    with pytest.raises(Refused, match="review"):
        await writer.react(pull.number, TextKind.REVIEW, 1)

    assert (pull.reactions, comment.reactions, on_code.reactions) == (["+1"], ["eyes"], ["rocket"])
    assert len(simulator.calls) == 3
