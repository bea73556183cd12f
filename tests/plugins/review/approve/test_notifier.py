import re

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from prowbot.engine.commands.parser import command_lines
from prowbot.model.markdown import MAX_COMMENT
from tests.plugins.review.conversation import notice, options, review_option

HOSTILE = ["@alice", "x\n/approve\n@alice", "`` @alice `", "```", "<img src=x>", "[a](b) @alice", "</details> @alice"]


def html(body):
    return cmarkgfm.github_flavored_markdown_to_html(body, options=Options.CMARK_OPT_UNSAFE)


def as_read(body):
    """The lines that a reader sees."""
    return [line for line in re.sub(r"<[^>]*>", "", html(body)).splitlines() if line]


def outside_code(body):
    return re.sub(r"<code>.*?</code>", "", html(body))


async def test_it_says_which_files_need_whom_and_is_edited_in_place(bot, repo, bob, carol, dave, erin):
    pull = await erin.open_pull(repo, {"api/types.py": "v1", "docs/guide.md": "v1"})
    first = bot.topic(pull, "approval")
    assert as_read(first.body) == [
        "[APPROVALNOTIFIER] This PR is NOT APPROVED",
        "To ask for approval, comment /assign bob carol.",
        "Waiting for approval: 2 of 2 files",
        "⏳ api/OWNERS: needs bob or alice",
        "Files: api/types.py",
        "⏳ docs/OWNERS: needs carol or alice",
        "Files: docs/guide.md",
        "Approvers comment /approve, and /approve cancel to withdraw.",
    ]
    assert first.body.endswith('\n<!-- META={"approvers":["bob","carol"]} -->')

    await dave.comment(pull, "/approve\n/assign carol")
    assert "covers none" in bot.reply(pull)
    await bob.comment(pull, "/approve")
    assert as_read(first.body)[1:5] == [
        "Approved by bob.",
        "The approval of dave covers none of these files.",
        "Waiting for carol, already assigned.",
        "Waiting for approval: 1 of 2 files",
    ]

    await carol.comment(pull, "/approve")
    assert first.body.startswith("[APPROVALNOTIFIER] This PR is **APPROVED**\n\n")
    assert "<details>\n<summary>Covered: 2 files" in first.body
    assert first.body.endswith('\n<!-- META={"approvers":[]} -->')


async def test_an_override_is_named_and_nobody_is_asked(bot, pull, carol):
    await carol.label(pull, "approved")

    assert as_read(notice(bot, pull))[:3] == [
        "[APPROVALNOTIFIER] This PR is APPROVED",
        "carol set approved by hand. That overrides what follows, until the next push.",
        "Waiting for approval: 1 of 1 file",
    ]


@pytest.mark.config("approve")
async def test_it_offers_no_command_that_is_switched_off(bot, pull):
    assert as_read(notice(bot, pull))[1] == "Ask bob for approval."


@pytest.mark.config(files={"OWNERS": None, "api/OWNERS": "approvers: bob", "docs/OWNERS": "approvers: [oscar]"})
async def test_it_says_why_nobody_can_approve_and_shows_a_file_to_paste(bot, repo, erin):
    pull = await erin.open_pull(repo, {"api/types.py": "v1", "docs/guide.md": "v1", "setup.py": "v1"})

    lines = as_read(notice(bot, pull))
    assert "There is no OWNERS file in the root of main." in lines[1]
    assert "```yaml\napprovers:\n  - your-login\n" in notice(bot, pull)
    assert [line.partition(": ")[0] for line in lines if line.startswith("⛔")] == [
        "⛔ api/OWNERS:1 is broken",
        "⛔ No OWNERS file",
        "⛔ docs/OWNERS",
    ]
    assert "⛔ docs/OWNERS: names no approver who is a collaborator" in lines


@review_option("writers_approve_without_owners")
@pytest.mark.config(files={"OWNERS": None})
async def test_it_says_when_writers_can_approve(bot, repo, erin):
    pull = await erin.open_pull(repo)

    assert "⏳ No OWNERS file: needs someone with write access" in as_read(notice(bot, pull))


@options("approve", "issue_required: true")
async def test_it_shows_the_state_of_a_required_issue(bot, pull, bob, erin):
    assert "**An issue is needed.**" in notice(bot, pull)

    await bob.comment(pull, "/approve no-issue")
    assert "No issue is needed, says bob." in as_read(notice(bot, pull))

    await erin.edit(pull, body="Fixes #7")
    assert "Linked issue: #7." in as_read(notice(bot, pull))


@options("approve", "commandHelpLink: 'https://example.com/help', pr_process_link: 'https://example.com/process'")
async def test_it_links_to_the_configured_pages(bot, pull):
    assert '<a href="https://example.com/help?repo=acme/widget">All commands</a>' in html(notice(bot, pull))
    assert '<a href="https://example.com/process">The review process</a>' in html(notice(bot, pull))


@pytest.mark.config(files={f"{name}/OWNERS": "approvers: [bob]" for name in HOSTILE})
async def test_hostile_names_stay_text(bot, repo, erin):
    pull = await erin.open_pull(repo, {f"{name}/{name}": "x" for name in HOSTILE})

    body = notice(bot, pull)
    assert html(body).count("<li>") == html(body).count("<a ") == len(HOSTILE)
    assert not re.search("@|<img|<pre", outside_code(body))
    assert html(body).count("</details>") == 1
    assert list(command_lines(body)) == []


@pytest.mark.parametrize("filler", ["long-name-", "`"])
async def test_three_thousand_long_paths_in_many_areas_fit(bot, repo, alice, erin, filler):
    long = (filler * 240)[:240]
    areas = [f"{number}{long}" for number in range(40)]
    await alice.commit(repo, {f"{area}/OWNERS": "approvers: [bob, carol]" for area in areas})

    pull = await erin.open_pull(repo, {f"{area}/{long}{n} @alice": "x" for area in areas for n in range(75)})

    body = notice(bot, pull)
    assert len(body) <= MAX_COMMENT
    assert "Waiting for approval: 3,000 of 3,000 files" in body
    assert re.search(r"and \d+ more groups of files.*</details>", body, re.DOTALL)
    assert "@" not in outside_code(body)
    assert re.fullmatch(r'<!-- META={"approvers":\["(bob|carol)"\]} -->', body.splitlines()[-1])


@pytest.mark.config(
    prowbot_yaml="review: {acme: {min_approvers: [{paths: [api], count: 2}, {paths: [key], count: 3}]}}"
)
async def test_it_counts_towards_a_quorum_and_says_when_there_can_be_none(bot, pull, alice, bob, erin):
    assert "⏳ api/OWNERS: needs 2 approvers, and has none. Ask bob or alice." in as_read(notice(bot, pull))

    await bob.comment(pull, "/approve")
    await bob.review(pull, "approve")
    assert "⏳ api/OWNERS: needs 2 approvers, and has bob. Ask alice." in as_read(notice(bot, pull))
    assert pull.label_history == []

    await alice.comment(pull, "/approve")
    assert pull.labels == {"approved"}

    await erin.push(pull, {"api/key.pem": "x"})
    assert "needs 3 approvers, but only `alice` and `bob` can approve." in notice(bot, pull)
    assert pull.labels == set()


@pytest.mark.config(
    prowbot_yaml="review: {acme: {writers_approve_without_owners: true, min_approvers: [{paths: [.], count: 2}]}}",
    files={"OWNERS": None},
)
async def test_a_quorum_holds_for_writers_too(bot, repo, bob, carol, erin):
    pull = await erin.open_pull(repo)
    assert "needs 2 people with write access, and has none" in notice(bot, pull)

    await bob.comment(pull, "/approve")
    assert "needs 2 people with write access, and has `bob`" in notice(bot, pull)

    await carol.comment(pull, "/approve")
    assert pull.labels == {"approved"}
