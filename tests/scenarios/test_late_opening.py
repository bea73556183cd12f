"""The webhook that opens an item arrives after those of its first commands."""

import json

import pytest
from sqlalchemy import update

from prowbot.db.tables import ItemRow

NEEDS_KIND = """
require_matching_label:
  - {org: acme, prs: true, regexp: ^kind/, missing_label: needs-kind, missing_comment: Which kind is it?}
"""

pytestmark = pytest.mark.config("label hold lgtm")


@pytest.mark.parametrize("order", [(1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)], ids=str)
async def test_an_lgtm_counts_however_late_the_opening_arrives(github, repo, erin, bob, order):
    with github.holding_webhooks() as held:
        pull = await erin.open_pull(repo)
        await bob.comment(pull, "/lgtm")
        await erin.comment(pull, "/area api")
    held = [delivery for delivery in held if delivery.event != "push"]

    for place in order:
        await github.deliver(held[place])

    assert pull.labels == {"lgtm", "area/api"}


@pytest.mark.parametrize("comes_back", [False, True])
async def test_a_late_opening_does_not_vouch_for_a_head_that_has_moved(bot, github, repo, erin, bob, comes_back):
    with github.holding_webhooks() as opening:
        pull = await erin.open_pull(repo)
    first_head = pull.head_sha
    with github.holding_webhooks() as pushes:
        await erin.push(pull)
    with github.holding_webhooks() as lgtm:
        await bob.comment(pull, "/lgtm")
    with github.holding_webhooks():
        await (erin.force_push(pull, first_head) if comes_back else erin.push(pull))

    for delivery in lgtm + (pushes if comes_back else []) + opening:
        await github.deliver(delivery)

    assert "was not recorded" in bot.reply(pull)
    assert pull.labels == set()


async def test_an_lgtm_is_refused_if_the_opening_never_comes_and_holds_up_no_other_plugin(bot, github, repo, erin, bob):
    with github.holding_webhooks() as held:
        pull = await erin.open_pull(repo)
        await bob.comment(pull, "/lgtm\n/hold\n/kind nonsense")
    await erin.comment(pull, "Thanks.")

    await github.deliver(held[-1])
    assert "no label `kind/nonsense`" in bot.reply(pull)
    assert pull.labels == {"do-not-merge/hold"}

    await bot.wait(minutes=2)
    assert "was not recorded" in bot.reply(pull)


@pytest.mark.config("label require-matching-label", plugins_yaml=NEEDS_KIND)
async def test_a_kind_that_overtakes_the_opening_is_not_asked_for(github, repo, erin):
    with github.holding_webhooks() as held:
        pull = await erin.open_pull(repo)
        await erin.comment(pull, "/kind bug")

    await github.deliver(*reversed(held))

    assert (pull.labels, pull.bot_comments) == ({"kind/bug"}, [])


async def test_a_removal_of_the_last_kind_that_overtakes_the_opening_asks_for_another(github, repo, erin):
    with github.holding_webhooks() as held:
        pull = await erin.open_pull(repo, body="/kind bug")
        await erin.comment(pull, "/remove-kind bug")

    for delivery in reversed(held):
        await github.deliver(delivery)

    assert pull.labels == {"needs-kind"}


@pytest.mark.config("label welcome")
async def test_an_opening_counts_for_a_state_that_was_stored_without_word_of_it(bot, github, repo, oscar):
    with github.holding_webhooks() as opening:
        pull = await oscar.open_pull(repo)
    await oscar.comment(pull, "/area api")
    (row,) = await bot.rows(ItemRow)
    state = json.loads(row.state_json)
    del state["snapshot"]["missed_opening"], state["snapshot"]["moved_unseen"]
    await bot.app.services.database.write(lambda db: db.execute(update(ItemRow).values(state_json=json.dumps(state))))

    await github.deliver(*opening)

    assert "@oscar" in bot.topic(pull, "welcome").body
