import random
from contextlib import nullcontext

import pytest

HOLD = "do-not-merge/hold"
COMMANDS = ["/hold", "/hold cancel", "/area api", "/remove-area api", "/area docs", "/remove-area docs"]
BY_HAND = [(label, added) for label in (HOLD, "area/api", "area/docs") for added in (True, False)]

pytestmark = pytest.mark.config("assign label lifecycle hold")


def outcome(pull):
    return pull.state, pull.labels, pull.assignees, pull.reviewers


@pytest.mark.parametrize("in_one_second", [False, True])
@pytest.mark.parametrize("swapped", [False, True])
async def test_the_later_command_wins_whichever_arrives_first(github, pull, bob, swapped, in_one_second):
    with github.holding_webhooks() as held, github.same_second() if in_one_second else nullcontext():
        await bob.comment(pull, "/hold\n/assign\n/close\n/uncc\n/remove-area api")
        await bob.comment(pull, "/hold cancel\n/unassign\n/reopen\n/cc\n/area api")

    for delivery in reversed(held) if swapped else held:
        await github.deliver(delivery)

    assert outcome(pull) == ("open", {"area/api"}, set(), {"bob"})


async def test_a_removal_that_was_overtaken_does_not_ask_for_a_kind(github, pull, bob):
    with github.holding_webhooks() as held:
        await bob.comment(pull, "/remove-kind bug")
        await bob.comment(pull, "/kind bug")

    await github.deliver(*reversed(held))

    assert pull.labels == {"kind/bug"}


async def test_a_command_that_changes_nothing_gets_its_reaction_beside_other_changes(bot, github, pull, erin, bob):
    github.fail(502, "GET", "/labels", seconds=30)
    effective = await bob.comment(pull, "/area api")
    idle = await erin.comment(pull, "/remove-area docs")

    await bot.wait(minutes=1)

    assert (pull.labels, effective.reactions, idle.reactions) == ({"area/api"}, [], ["+1"])


async def test_texts_of_two_kinds_in_one_second_go_by_arrival(github, pull, bob):
    with github.holding_webhooks() as held, github.same_second():
        await bob.comment(pull, "/area api")
        await bob.comment_on_code(pull, "/remove-area api")

    await github.deliver(*reversed(held))

    assert pull.labels == {"area/api"}


async def test_opened_may_arrive_after_the_first_comment(github, repo, erin, bob):
    with github.holding_webhooks() as held, github.same_second():
        pull = await erin.open_pull(repo, body="/hold\n/kind bug")
        await bob.comment(pull, "/hold cancel\n/area api")

    await github.deliver(*reversed(held))

    assert pull.labels == {"kind/bug", "area/api"}


@pytest.mark.config("lgtm")
async def test_a_push_whose_webhook_never_comes_is_noticed_in_the_next_payload(github, pull, erin, bob, carol):
    await bob.comment(pull, "/lgtm")
    with github.holding_webhooks():
        await erin.push(pull)
    assert "lgtm" in pull.labels

    await carol.comment_on_code(pull, "Why this name?")

    assert "lgtm" not in pull.labels


@pytest.mark.parametrize("swapped", [False, True])
async def test_a_late_command_does_not_undo_what_a_person_did_after_it(bot, github, pull, alice, bob, swapped):
    await alice.label(pull, "area/api")
    with github.holding_webhooks() as held:
        await bob.comment(pull, "/area api\n/remove-area docs\n/close")
        await alice.unlabel(pull, "area/api")
        await alice.label(pull, "area/docs")
        await alice.close(pull)
        await alice.reopen(pull)
    await bot.wait(seconds=5)

    for delivery in reversed(held) if swapped else held:
        await github.deliver(delivery)

    assert (pull.state, pull.labels) == ("open", {"area/docs"})


async def test_a_write_that_waits_out_an_outage_does_not_undo_what_a_person_did_meanwhile(bot, github, pull, alice):
    github.fail(502, "POST", "/labels", seconds=30)
    await alice.comment(pull, "/area api")
    await alice.label(pull, "area/api")
    await alice.unlabel(pull, "area/api")

    await bot.wait(minutes=1)

    assert pull.label_history == [("labeled", "area/api"), ("unlabeled", "area/api")]


async def test_a_hold_lifted_by_hand_stays_lifted_though_a_later_payload_shows_it_first(github, pull, alice, bob):
    await bob.comment(pull, "/hold")
    with github.holding_webhooks() as held:
        await alice.unlabel(pull, HOLD)
    await bob.comment(pull, "/area api")

    await github.deliver(*held)

    assert pull.labels == {"area/api"}


async def test_a_label_that_we_have_not_heard_of_survives_our_writes_and_can_be_removed(github, pull, alice, bob):
    with github.holding_webhooks() as held:
        await bob.comment(pull, "/kind bug\n/remove-area api")
    with github.holding_webhooks():
        await alice.label(pull, "area/api", "area/docs")

    await github.deliver(*held)

    assert pull.labels == {"kind/bug", "area/docs"}


async def act(person, pull, action):
    """False for a change by hand that there is no call for."""
    if isinstance(action, str):
        await person.comment(pull, action)
        return True
    label, added = action
    if (label in pull.labels) == added:
        return False
    await (person.label if added else person.unlabel)(pull, label)
    return True


@pytest.mark.parametrize("seed", range(16))
async def test_shuffled_and_doubled_deliveries_end_as_the_calm_run_does(github, repo, alice, seed):
    chance = random.Random(seed)
    actions = []
    with github.holding_webhooks() as held:  # the echoes of the bot's writes among them
        stormy = await alice.open_pull(repo)
        for action in chance.choices(COMMANDS + BY_HAND, k=12):
            if await act(alice, stormy, action):
                actions.append(action)
            if chance.random() < 0.3:
                await github.deliver(chance.choice(held))
        late = chance.sample(held * 2, k=2 * len(held))
    for start in range(0, len(late), 3):
        await github.deliver(*late[start : start + 3])

    calm = await alice.open_pull(repo)
    for action in actions:
        await act(alice, calm, action)

    assert stormy.labels == calm.labels, actions
