import pytest


@pytest.mark.config("approve lgtm")
async def test_leaving_the_organisation_ends_an_approval_and_an_lgtm(repo, pull, bob):
    await bob.comment(pull, "/approve\n/lgtm")
    assert pull.labels == {"approved", "lgtm"}

    await repo.remove_member(bob)

    assert pull.labels == set()


@pytest.mark.config("assign")
async def test_a_late_uncc_of_a_team_does_not_undo_a_later_request_by_hand(github, repo, pull, alice, bob):
    repo.add_team("leads", [bob])
    with github.holding_webhooks() as late:
        await bob.comment(pull, "/uncc acme/leads")
    await alice.request_review(pull, "acme/leads")

    await github.deliver(*late)

    assert pull.reviewers == {"acme/leads"}
