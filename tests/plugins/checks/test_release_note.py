from types import SimpleNamespace

import pytest

from prowbot.plugins.checks.release_note import ACTION_REQUIRED, NEEDED, NO_NOTE, NOTE, label_for
from prowbot.plugins.shared.note_block import note_in, with_note

pytestmark = pytest.mark.config(
    "label hold release-note", plugins_yaml="release_note: {guidelines_url: 'https://example.com/notes'}"
)


def block(note):
    return f"```release-note\n{note}\n```"


@pytest.mark.parametrize(
    ("body", "labels", "label"),
    [
        ("", [], NEEDED),
        (block(" "), [NOTE], NEEDED),
        ("", [NO_NOTE], NO_NOTE),
        ('```release-note\r\n"None."\r\n```', [], NO_NOTE),
        (block("no"), [], NO_NOTE),
        (block("No more crashes"), [NO_NOTE], NOTE),
        (block("[Action Required] Oil it"), [], ACTION_REQUIRED),
        ("**Release note**:\n```\nFaster\n```", [], NOTE),
        (block("NONE"), ["kind/deprecation"], NEEDED),
        ("", [NO_NOTE, "kind/deprecation"], NEEDED),
        (block("The flag is going"), ["kind/deprecation"], NOTE),
    ],
)
def test_the_label_that_a_note_earns(body, labels, label):
    assert label_for(SimpleNamespace(body=body, has_label=labels.__contains__)) == label


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("```Release-Notes\r\nFaster\r\n```", "Faster"),
        ("~~~ release-note\nFaster\n~~~~\nThanks", "Faster"),
        (f"<!-- Such as\n{block('NONE')}\n-->\n{block('Faster')}", "Faster"),
        (f"<details><!--\n\n{block('NONE')}\n\n<div>--></div></details>\n\n{block('Faster')}", "Faster"),
        (f"````\n{block('NONE')}\n````\n{block('Faster')}", "Faster"),
        (f"Use ```release-note NONE``` or:\n{block('Faster')}", "Faster"),
        (f"`<!--` starts a comment\n{block('Faster')}", "Faster"),
        ("````release-note\nRun\n```\npurge\n```\nfirst\n````", "Run\n```\npurge\n```\nfirst"),
        (block("Run ```purge```\nfirst"), "Run ```purge```\nfirst"),
        ("1. ```release-note\n   Two\n   lines\n   ```", "Two\nlines"),
        ("> ```release-note\n> NONE\n> ```", "NONE"),
        ("```release-note\nNONE```\n\n```docs\n```", "NONE"),
        ("<br>\n```release-note\nFaster\n```", "Faster"),
        (f"<!--\n{block('NONE')}\n-->", None),
        ("    ```release-note\n    NONE\n    ```", None),
    ],
)
def test_the_note_is_the_block_that_github_shows(body, note):
    assert note_in(body) == note


def test_a_new_note_replaces_the_shown_one_and_stays_in_its_block():
    hint = f"<!--\n{block('NONE')}\n-->\n"

    edited = with_note(f"{hint}- ```release-note\n  Old\n  ```\n- More", "Run\n```\npurge\n```")

    assert edited == f"{hint}- ````release-note\n  Run\n  ```\n  purge\n  ```\n  ````\n- More"


async def test_a_missing_note_blocks_until_it_is_written(bot, pull, erin, bob):
    assert "(https://example.com/notes)" in bot.topic(pull, "release-note").body
    await bob.unlabel(pull, NEEDED)
    assert pull.labels == {NEEDED}

    await erin.edit(pull, body=block("Faster"))

    assert pull.labels == {NOTE}
    assert pull.bot_comments == []


async def test_none_in_the_description_never_shows_the_blocking_label(repo, erin):
    pull = await erin.open_pull(repo, body="/release-note-none")

    assert pull.label_history == [("labeled", NO_NOTE)]


async def test_a_strangers_none_never_counts(bot, pull, oscar, erin, dave):
    await oscar.comment(pull, "/release-note-none")
    assert "only for the author and members" in bot.reply(pull)
    await erin.edit(pull, body="More words")
    assert pull.labels == {NEEDED}

    await dave.comment(pull, "/release-note-none")

    assert pull.labels == {NO_NOTE}


async def test_a_deprecation_needs_a_real_note_and_none_does_not_drop_one(bot, repo, erin, bob):
    pull = await erin.open_pull(repo, body=block("NONE"))
    await bob.label(pull, "kind/deprecation")
    await erin.comment(pull, "/release-note-none")
    assert "needs a release note" in bot.reply(pull)
    assert pull.labels == {NEEDED, "kind/deprecation"}

    await erin.edit(pull, body=block("The flag is going"))
    await erin.comment(pull, "/release-note-none")

    assert "has a release note" in bot.reply(pull)
    assert pull.labels == {NOTE, "kind/deprecation"}


async def test_a_member_edits_the_note_after_the_merge_which_is_never_blocked(repo, erin, bob):
    pull = await erin.open_pull(repo, body=f"Before\n\n{block('NONE')}\n\nAfter")
    await bob.merge(pull)

    await bob.comment(pull, f"/release-note-edit\n{block('Faster')}")
    assert pull.body == f"Before\n\n{block('Faster')}\n\nAfter"
    assert pull.labels == {NOTE}

    await erin.edit(pull, body="")
    assert pull.labels == {NOTE}


async def test_an_edit_keeps_words_that_we_have_not_heard_of(github, repo, erin, bob):
    pull = await erin.open_pull(repo, body=block("NONE"))
    with github.holding_webhooks() as late:
        await bob.comment(pull, f"/release-note-edit\n{block('Faster')}")
        await erin.edit(pull, body=f"New words\n\n{block('NONE')}")

    await github.deliver(late[0])

    assert pull.body == f"New words\n\n{block('Faster')}"


@pytest.mark.parametrize(
    ("body", "comment", "reply"),
    [
        (block("Old"), "/release-note-edit", "and, below it, a code block"),
        ("No block", f"/release-note-edit\n{block('New')}", "has no note to replace"),
        ("See ```release-note Old```", "/release-note-edit\n" + block("New\n\n/hold"), "would alter the commands"),
        (block("Old"), "/release-note-action-required", "`/release-note-action-required` sets no label"),
    ],
)
async def test_what_cannot_change_the_note_says_why(bot, repo, erin, bob, body, comment, reply):
    pull = await erin.open_pull(repo, body=body)

    await bob.comment(pull, comment)

    assert reply in bot.reply(pull)
    assert pull.body == body


async def test_a_backport_goes_by_its_parents_notes_and_reads_them_once(github, repo, erin):
    repo.create_branch("release-1.2")
    parent = await erin.open_pull(repo, body=block("Faster"))
    body = f"Cherry pick of #{parent.number} on release-1.2."
    pick = await erin.open_pull(repo, body=body, base="release-1.2")
    assert pick.labels == set()

    await erin.comment(parent, "/hold")  # a label's first use costs more
    calls = len(github.calls)
    await erin.comment(pick, "/hold")
    assert len(github.calls) == calls + 1

    await erin.edit(pick, body=f"{body}\nCherry pick of #99 on release-1.2.")
    assert NEEDED in pick.labels
    assert (await erin.open_pull(repo, body=body)).labels == {NEEDED}


@pytest.mark.parametrize("label", [NO_NOTE, NEEDED])
async def test_a_pull_request_met_in_mid_life_keeps_its_label_in_silence(github, repo, erin, bob, label):
    with github.holding_webhooks():
        pull = await erin.open_pull(repo)
        await bob.label(pull, label)

    await erin.push(pull)

    assert pull.labels == {label}
    assert pull.bot_comments == []
