import pytest

from prowbot.plugins.review import verify_owners

INVALID = "do-not-merge/invalid-owners-file"

pytestmark = pytest.mark.config("verify-owners", files={"old/OWNERS": "approvers: [gone]\n"})


def findings(bot, pull):
    return [line for line in bot.topic(pull, "owners").body.splitlines() if line.startswith("- ")]


async def test_each_fault_is_named_with_file_and_line_until_it_is_mended(bot, repo, erin):
    faulty = {
        "OWNERS": "reviewers: [bob]\n",
        "api/OWNERS": "approvers:\n\t- bob\n",
        "docs/OWNERS": "approvers: [carol]\nlabels: [LGTM]\nreviewers: ['@Oscar', '..']\n",
    }
    pull = await erin.open_pull(repo, faulty)
    assert pull.labels == {INVALID}
    assert [line.split("`")[1] for line in findings(bot, pull)] == [
        "OWNERS",
        "api/OWNERS:2",
        "docs/OWNERS:2",
        "docs/OWNERS:3",
        "docs/OWNERS:3",
    ]

    await erin.push(pull, dict.fromkeys(faulty, "approvers: [dave]\n"))

    assert pull.labels == set()
    assert pull.bot_comments == []


async def test_a_newcomer_passes_once_they_have_joined(bot, repo, erin, oscar):
    files = {"OWNERS_ALIASES": "aliases:\n  leads: [bob, Oscar]\n", "old/OWNERS": "approvers: [gone, leads]\n"}
    pull = await erin.open_pull(repo, files)
    [finding] = findings(bot, pull)
    assert finding.startswith("- `OWNERS_ALIASES:2`")
    assert "oscar" in finding

    repo.add_collaborator(oscar)
    await oscar.comment(pull, "/verify-owners")

    assert pull.labels == set()


async def test_broken_aliases_are_the_only_fault_reported_of_the_names_that_they_may_hold(bot, repo, erin):
    pull = await erin.open_pull(repo, {"OWNERS_ALIASES": "aliases: [", "api/OWNERS": "approvers: [leads]"})

    [finding] = findings(bot, pull)
    assert "OWNERS_ALIASES" in finding
    assert pull.labels == {INVALID}


async def test_advice_blocks_nothing(bot, repo, erin):
    pull = await erin.open_pull(repo, {"OWNERS_ALIASES": "aliases:\n  leads: []\n"})

    assert "they block nothing" in bot.topic(pull, "owners").body
    assert pull.labels == set()


@pytest.mark.config(plugins_yaml="owners: {skip_collaborators: [acme]}")
async def test_outsiders_under_skip_collaborators_and_ignored_or_deleted_files_pass(repo, erin):
    files = {"api/OWNERS": "approvers: [oscar]", "vendor/x/y/OWNERS": "[", "docs/OWNERS": None}

    pull = await erin.open_pull(repo, files)

    assert (pull.labels, pull.bot_comments) == (set(), [])


async def test_too_much_to_check_blocks_until_a_writer_waives_it(bot, repo, bob, erin, monkeypatch):
    monkeypatch.setattr(verify_owners, "MAX_FILES", 1)
    pull = await erin.open_pull(repo, {"a/OWNERS": "approvers: [bob]", "b/OWNERS": "approvers: [bob]"})
    assert "cannot be checked" in bot.topic(pull, "owners").body

    await bob.unlabel(pull, INVALID)
    await erin.comment(pull, "/verify-owners")

    assert pull.label_history == [("labeled", INVALID), ("unlabeled", INVALID)]
