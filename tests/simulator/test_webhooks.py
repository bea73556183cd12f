import pytest


async def test_each_action_sends_its_signed_webhook(receiver, repo, alice):
    pull = await alice.open_pull(repo)
    await alice.comment_on_code(pull, "Why?")
    await alice.push(pull)
    await alice.merge(pull)

    assert receiver.events == [
        ("pull_request", "opened"),
        ("pull_request_review", "submitted"),
        ("pull_request_review_comment", "created"),
        ("pull_request", "synchronize"),
        ("pull_request", "closed"),
        ("push", None),
    ]
    assert receiver.payloads[0]["pull_request"]["changed_files"] == 1
    assert "changed_files" not in receiver.payloads[1]["pull_request"]


async def test_a_push_lists_its_paths(receiver, repo, alice):
    sha = await alice.commit(repo, {"NEWS": "news", "README.md": "new", "api/types.py": None})

    [push] = receiver.payloads
    [commit] = push["commits"]
    assert (push["after"], push["forced"]) == (sha, False)
    assert (commit["added"], commit["modified"], commit["removed"]) == (["NEWS"], ["README.md"], ["api/types.py"])


async def test_an_action_returns_after_the_echo_of_the_bots_write(github, receiver, api, repo, alice):
    async def greet_once():
        if len(receiver.events) == 1:
            await api.post("issues/1/comments", json={"body": "Welcome"})

    github.connect(receiver.url, greet_once)

    await alice.open_issue(repo)

    assert receiver.events == [("issues", "opened"), ("issue_comment", "created")]


async def test_a_bot_that_never_stops_is_an_error(github, receiver, api, repo, alice):
    github.connect(receiver.url, lambda: api.post("issues/1/comments", json={"body": "And another thing"}))

    with pytest.raises(RuntimeError, match="still answers its own webhooks"):
        await alice.open_issue(repo)


async def test_held_webhooks_can_be_reordered_and_doubled(github, receiver, repo, alice):
    with github.holding_webhooks() as deliveries:
        issue = await alice.open_issue(repo)
        await alice.close(issue)
    assert receiver.events == []

    opened, closed = deliveries
    await github.deliver(closed, opened, opened)

    assert [action for _, action in receiver.events] == ["closed", "opened", "opened"]


async def test_a_refused_delivery_is_recorded_and_not_retried(github, receiver, repo, alice):
    receiver.status = 503

    await alice.open_issue(repo)
    await github.settle()

    assert receiver.events == [("issues", "opened")]
    assert [(delivery.event, status) for delivery, status in github.refused_deliveries] == [("issues", 503)]


async def test_webhooks_are_lost_while_nothing_is_connected(github, receiver, repo, alice):
    github.disconnect()
    issue = await alice.open_issue(repo)
    github.connect(receiver.url, receiver.idle)

    await alice.close(issue)

    assert receiver.events == [("issues", "closed")]


async def test_actions_are_a_second_apart_unless_asked_otherwise(github, receiver, repo, alice):
    issue = await alice.open_issue(repo)
    with github.same_second():
        await alice.comment(issue, "at once")
    await alice.comment(issue, "later")

    times = [payload["issue"]["updated_at"] for payload in receiver.payloads]
    assert times == ["2030-01-07T09:00:01Z", "2030-01-07T09:00:01Z", "2030-01-07T09:00:02Z"]
