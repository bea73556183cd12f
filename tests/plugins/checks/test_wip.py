import pytest

from prowbot.plugins.checks.wip import WIP_TITLE

WIP = "do-not-merge/work-in-progress"

pytestmark = pytest.mark.config("wip")


async def test_the_label_stays_while_either_the_title_or_the_draft_says_so(repo, erin):
    pull = await erin.open_pull(repo, title="[WIP] Spin", draft=True)
    await erin.edit(pull, title="Spin")
    assert pull.labels == {WIP}

    await erin.set_draft(pull, False)

    assert pull.label_history == [("labeled", WIP), ("unlabeled", WIP)]


async def test_a_label_that_a_person_set_stays(pull, bob, erin):
    await bob.label(pull, WIP)
    await erin.edit(pull, title="Spin")

    assert pull.labels == {WIP}


async def test_saying_wip_again_ends_a_waiver(repo, bob):
    pull = await bob.open_pull(repo, title="WIP: Spin")
    await bob.unlabel(pull, WIP)
    assert pull.labels == set()

    await bob.edit(pull, title="Spin")
    await bob.edit(pull, title="WIP: Spin faster")

    assert pull.labels == {WIP}


@pytest.mark.parametrize(
    ("title", "unfinished"), [("[WIP] x", True), ("wip: x", True), ("Wipe it", False), ("[1.2] WIP x", False)]
)
def test_wip_must_be_the_first_word(title, unfinished):
    assert bool(WIP_TITLE.match(title)) is unfinished
