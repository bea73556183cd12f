import asyncio

HOLD = "do-not-merge/hold"


def requests(github):
    return [f"{call.method} {call.route.removeprefix('/repos/{repo}')}" for call in github.calls]


async def test_a_pull_request_goes_from_opened_to_lgtm_and_approved(bot, repo, erin, bob, carol, dave):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1", "docs/guide.md": "v1"}, body="/kind feature")
    assert "**NOT APPROVED**" in bot.topic(pull, "approval").body

    await dave.comment(pull, "/lgtm")
    await bob.comment(pull, "/approve")
    assert pull.labels == {"kind/feature", "lgtm"}

    await carol.comment(pull, "/approve")
    assert pull.labels == {"kind/feature", "lgtm", "approved"}
    assert [comment.body.splitlines()[0] for comment in pull.bot_comments] == [
        "[APPROVALNOTIFIER] This PR is **APPROVED**"
    ]


async def test_hold_costs_one_request(github, pull, bob):
    github.calls.clear()

    await bob.comment(pull, "/hold")

    assert HOLD in pull.labels
    assert requests(github) == ["POST /issues/{number}/labels"]


async def test_hold_costs_one_request_after_a_restart_and_a_push_to_the_base(bot, github, repo, pull, alice, bob):
    await bot.restart()
    await alice.commit(repo, {"README.md": "new"})
    github.calls.clear()

    await bob.comment(pull, "/hold")

    assert requests(github) == ["POST /issues/{number}/labels"]


async def test_lgtm_costs_one_round_of_reads(github, pull, bob):
    github.calls.clear()
    reads = github.pause("GET")

    comment = asyncio.create_task(bob.comment(pull, "/lgtm"))
    await reads.reached(2)
    reads.release()
    await comment

    assert "lgtm" in pull.labels
    assert sorted(request for request in requests(github) if request.startswith("GET")) == [
        "GET /collaborators/{user}",
        "GET /pulls/{number}",
    ]


async def test_a_plain_comment_costs_no_request(github, pull, bob):
    github.calls.clear()

    await bob.comment(pull, "Thanks, I will read /usr/share/doc today.")
    await bob.review(pull, "comment", "Nearly there.")
    await bob.comment_on_code(pull, "Why this name?")

    assert github.calls == []


async def test_a_plain_comment_on_a_pull_request_never_seen_before_costs_no_request(bot, github, repo, erin, bob):
    await bot.stop()
    pull = await erin.open_pull(repo)
    await bot.start()
    await erin.open_issue(repo)
    github.calls.clear()

    await bob.comment(pull, "Is this still wanted?")

    assert github.calls == []


async def test_all_the_labels_of_one_comment_go_in_one_request(github, pull, bob):
    github.calls.clear()

    await bob.comment(pull, "/kind bug feature\n/area api\n/hold")

    assert [call.body for call in github.calls if call.is_write] == [
        {"labels": ["area/api", HOLD, "kind/bug", "kind/feature"]}
    ]
