from datetime import timedelta

import pytest
from sqlalchemy import delete

from prowbot.db.tables import RepoRow
from prowbot.testing import OPERATOR

pytestmark = pytest.mark.config("hold", prowbot_yaml="dashboard: {admins: ['@Alice', acme/ops]}")
PULL = "/pulls/acme/widget/1"


async def sees(visitor):
    status = (await visitor.request("GET", PULL)).status
    assert status in (200, 404)
    return status == 200


async def is_admin(visitor):
    return "<small>admin</small>" in (await visitor.get("/login")).html


async def test_admins_are_named_by_login_or_team(repo, visitor, alice, bob, carol):
    repo.add_team("ops", [bob])
    in_team = await visitor(bob)
    assert [await is_admin(each) for each in (await visitor(alice), in_team, await visitor(carol))] == [1, 1, 0]

    await repo.remove_member(bob)
    assert not await is_admin(in_team)


async def test_a_private_repository_is_for_its_readers_at_two_requests_for_all(
    github, repo, pull, visitor, alice, bob, dave, oscar
):
    await repo.set_private(True)
    await repo.remove_collaborator(alice)
    visitors = [await visitor(who) for who in (None, oscar, alice, bob, dave, OPERATOR)]
    before = len(github.calls)

    assert [await sees(each) for each in visitors] == [False, False, False, True, True, True]
    assert (
        len(github.calls) - before <= 2 + 3
    )  # its readers and its id, and whether oscar, bob and dave are in the admins' team


async def test_a_reader_loses_sight_within_ten_minutes_of_a_missed_webhook(bot, github, repo, pull, visitor, dave):
    await repo.set_private(True)
    reader = await visitor(dave)
    assert await sees(reader)

    with github.holding_webhooks():
        await repo.remove_collaborator(dave)
    await bot.wait(minutes=10)
    assert not await sees(reader)


async def test_only_a_read_of_github_makes_a_repository_public_again(github, repo, pull, stranger, bob):
    with github.holding_webhooks() as late:
        await bob.comment(pull, "Sent while it was public")
    await repo.set_private(True)
    await github.deliver(*late)
    assert not await sees(stranger)

    await repo.set_private(False)
    assert await sees(stranger)


async def test_a_missed_change_to_private_is_noticed(bot, github, repo, pull, stranger):
    with github.holding_webhooks():
        await repo.set_private(True)
    await bot.wait(hours=3)
    assert not await sees(stranger)


@pytest.mark.parametrize(("private", "hours", "is_shown"), [(False, 1.5, True), (False, 3, False), (True, 1.5, False)])
async def test_while_github_hangs_only_what_was_public_lately_is_shown(
    bot, github, repo, pull, visitor, dave, private, hours, is_shown, monkeypatch
):
    monkeypatch.setattr("prowbot.web.access.lookups.MAX_WAIT_SECONDS", 0.05)
    await repo.set_private(private)
    await bot.wait(hours=hours)
    gate = github.pause("GET")

    assert await sees(await visitor(dave)) is is_shown
    assert await sees(await visitor(OPERATOR))
    gate.release()


@pytest.mark.parametrize("answers", [False, True])
async def test_a_repository_from_before_the_table_is_private_until_read(bot, github, pull, stranger, answers):
    await bot.app.services.database.write(lambda connection: connection.execute(delete(RepoRow)))
    github.fail(502, "GET", "/repos", times=0 if answers else 1)
    assert await sees(stranger) is answers


async def test_served_repositories_become_known_and_guessing_names_costs_no_requests(bot, github, repo, stranger):
    github.create_repo("acme/Vault", private=True)
    await stranger.get("/pulls/acme/guess/1", 404)
    assert {row.name: row.private for row in await bot.rows(RepoRow)} == {"acme/widget": False, "acme/Vault": True}

    before = len(github.calls)
    await stranger.get("/pulls/acme/another/1", 404)
    assert len(github.calls) == before


@pytest.mark.config(config_yaml="deck: {hidden_repos: [ACME]}")
async def test_a_hidden_repository_is_for_admins(pull, visitor, alice, bob):
    assert [await sees(await visitor(who)) for who in (None, bob, alice)] == [False, False, True]


async def test_a_stranger_gets_help_for_a_public_repository_that_has_sent_nothing(github, pull, stranger):
    github.create_repo("acme/Quiet")
    github.create_repo("acme/vault", private=True)
    assert "/hold" in (await stranger.get("/help/acme/quiet")).text
    await stranger.get("/help/acme/vault", 404)


async def test_a_session_follows_its_account_and_not_its_login(github, repo, pull, visitor, clock, dave, oscar):
    await repo.set_private(True)
    reader, stranger = await visitor(dave), await visitor(oscar)
    github.rename_account("oscar", "oscar-m")
    github.rename_account("dave", "oscar")
    repo.add_team("ops", [dave])
    clock.advance(timedelta(minutes=11))

    assert [await sees(reader), await is_admin(reader)] == [True, True]
    assert [await sees(stranger), await is_admin(stranger)] == [False, False]


async def test_a_login_that_github_does_not_confirm_brings_no_team(
    github, repo, pull, visitor, clock, alice, dave, oscar
):
    named, stranger = await visitor(alice), await visitor(oscar)
    github.rename_account("oscar", "oscar-m")
    github.rename_account("dave", "oscar")
    repo.add_team("ops", [dave])
    github.fail(403, route="/user/{account_id}")
    clock.advance(timedelta(minutes=11))

    assert [await is_admin(named), await is_admin(stranger), await sees(stranger)] == [True, False, True]


async def test_a_team_stays_admin_before_any_repository_is_known(bot, repo, visitor, clock, bob):
    repo.add_team("ops", [bob])
    in_team = await visitor(bob)
    assert await is_admin(in_team)
    clock.advance(timedelta(minutes=11))
    await bot.app.services.database.write(lambda connection: connection.execute(delete(RepoRow)))

    assert await is_admin(in_team)
