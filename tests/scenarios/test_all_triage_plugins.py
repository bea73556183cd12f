"""Every triage plugin switched on together."""

import pytest

from prowbot.plugins.backports.cherry_pick_unapproved import UNAPPROVED

PLUGINS = """
    hold label lifecycle size wip cla dco release-note require-matching-label milestone milestoneapplier retitle help
    welcome cherry-pick-unapproved cherry-pick-approved branchcleaner mergecommitblocker invalidcommitmsg needs-rebase
"""
OPTIONS = """
require_matching_label:
  - {org: acme, prs: true, regexp: ^kind/, missing_label: needs-kind, missing_comment: Which kind?}
  - {org: acme, prs: true, regexp: ^size/, missing_label: needs-size}
  - {org: acme, prs: true, regexp: ^triage/accepted$, missing_label: needs-triage}
cherry_pick_approved: [{org: acme, repo: widget, approvers: [alice]}]
"""
HOLD, WIP, NO_NOTE_YET = "do-not-merge/hold", "do-not-merge/work-in-progress", "do-not-merge/release-note-label-needed"


def requests(github):
    """Those made since the last call."""
    made = [(call.method, call.route.rpartition("/")[2]) for call in github.calls]
    github.calls.clear()
    return made


@pytest.mark.config(PLUGINS, plugins_yaml=OPTIONS, prowbot_yaml="triage: {acme: {}}")
async def test_the_plugins_agree_and_stay_cheap_from_opening_to_going_stale(github, bot, repo, alice, bob, oscar):
    repo.create_branch("release-1")
    pull = await oscar.open_pull(repo, {"api/types.py": "v1\n"}, "WIP: types", "/kind bug", base="release-1")
    lasting = {"kind/bug", "size/XS", "needs-triage", "dco-signoff: no", UNAPPROVED}
    assert pull.labels == lasting | {WIP, NO_NOTE_YET}
    assert requests(github).count(("POST", "labels")) == 1

    await bob.comment(pull, "A fine idea.")
    assert requests(github) == []

    await bob.comment(pull, "/hold")
    assert requests(github) == [("POST", "labels")]

    await bot.restart()
    requests(github)
    await bob.comment(pull, "/hold cancel")
    assert [method for method, _ in requests(github)] == ["DELETE"]

    await bob.comment(pull, "/retitle Types\n/release-note-none")
    await alice.set_status(pull, "EasyCLA", "success")
    await alice.commit(repo, {"api/types.py": "theirs\n"}, "release-1")
    lasting |= {"release-note-none"}
    assert pull.labels == lasting | {"cncf-cla: yes", "needs-rebase"}

    await oscar.push(pull, {"api/types.py": "theirs\n"})
    assert pull.labels == lasting

    await bot.wait(days=91)
    assert "is marked stale" in bot.reply(pull)
    assert pull.labels == lasting | {"lifecycle/stale"}

    requests(github)
    await bot.wait(hours=1)
    assert {method for method, route in requests(github) if not route.startswith("git")} <= {"GET"}

    await oscar.comment(pull, "Still wanted.")
    assert pull.labels == lasting
    assert len(pull.label_history) == len(set(pull.label_history))
    removed = {label for change, label in pull.label_history if change == "unlabeled"}
    assert removed == {HOLD, WIP, NO_NOTE_YET, "cncf-cla: yes", "needs-rebase", "lifecycle/stale"}
