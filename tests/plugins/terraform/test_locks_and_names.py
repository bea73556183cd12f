"""Locks of a repository whose name changes or changes hands."""

from sqlalchemy import update

from prowbot.db.tables import RepoRow
from prowbot.plugins.terraform.records import SavedPlan
from prowbot.testing.world import FILES
from tests.plugins.terraform.samples import data


async def test_a_lock_and_its_saved_plan_follow_a_rename(bot, github, infra, repo, alice):
    await infra.stand_in("true")
    holder = await alice.open_pull(repo, {"prod/a.tf": data("a", "v1")})
    with github.holding_webhooks():
        await repo.rename("gadget")

    waiter = await alice.open_pull(repo, {"prod/b.tf": data("b", "v1")})

    assert f"Locked by #{holder.number}." in infra.comment(waiter)
    assert [plan.repo for plan in await bot.rows(SavedPlan)] == ["acme/gadget"]


async def test_a_lock_of_unknown_origin_still_holds_and_its_plan_is_gone(bot, github, infra, repo, alice):
    await infra.stand_in("true")
    holder = await alice.open_pull(repo, {"prod/a.tf": data("a", "v1")})
    await bot.app.services.database.write(lambda connection: connection.execute(update(RepoRow).values(github_id=None)))
    with github.holding_webhooks():
        await repo.delete()
    namesake = github.create_repo("acme/widget", FILES)
    namesake.add_member(alice, "admin")
    await alice.open_issue(namesake)

    waiter = await alice.open_pull(namesake, {"prod/b.tf": data("b", "v1")})

    assert f"Locked by #{holder.number}." in infra.comment(waiter)
    assert "acme/widget" not in {plan.repo for plan in await bot.rows(SavedPlan)}
