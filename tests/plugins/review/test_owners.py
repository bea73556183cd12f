import pytest

from prowbot.simulator.git.objects import Symlink
from tests.plugins.review.conversation import notice, review_option

NO_OWNERS = {"OWNERS": None, "api/OWNERS": None, "docs/OWNERS": None}
BROKEN = "approvers:\n  - bob\nreviewers: carol\n"
writers_approve = review_option("writers_approve_without_owners")


def blob_reads(github):
    return [call.path for call in github.calls if "/git/blobs/" in call.route]


async def owns(person, repo, path):
    """Authors approve their own files, so opening a pull request shows it."""
    pull = await person.open_pull(repo, {path: "changed"})
    return "approved" in pull.labels


async def test_owners_are_read_once_by_content(bot, github, repo, pull, alice, erin):
    assert len(blob_reads(github)) == 2
    repo.create_branch("release")
    await alice.commit(repo, {"copy/OWNERS": "approvers: [bob]\n"}, "release")
    await bot.restart()

    other = await erin.open_pull(repo, {"api/new.py": "x", "copy/new.py": "y"}, base="release")

    assert "copy/OWNERS" in notice(bot, other)
    assert len(blob_reads(github)) == 2


async def test_a_base_push_that_touches_no_owners_file_reads_none_again(github, repo, pull, alice, bob):
    github.calls.clear()

    await alice.commit(repo, {"README.md": "new"})
    assert github.calls == []

    await bob.comment(pull, "/approve")
    assert pull.labels == {"approved"}
    assert blob_reads(github) == []


async def test_a_base_push_that_changes_owners_judges_open_pull_requests_again(repo, pull, alice, bob):
    await bob.comment(pull, "/approve")

    await alice.commit(repo, {"api/OWNERS": "approvers: [carol]"})
    assert pull.labels == set()

    await alice.commit(repo, {"api/OWNERS": "approvers: [bob, carol]"})
    assert pull.labels == {"approved"}


async def test_an_approval_rests_on_todays_owners_though_the_base_push_was_lost(bot, github, repo, pull, alice, bob):
    with github.holding_webhooks():
        await alice.commit(repo, {"api/OWNERS": "approvers: [carol]"})

    await bob.comment(pull, "/approve")

    assert "Ask `carol`" in bot.reply(pull)
    assert pull.label_history == []


async def test_owners_in_the_pull_request_grant_nothing(repo, erin):
    pull = await erin.open_pull(repo, {"api/OWNERS": "approvers: [erin]", "api/types.py": "v1"})

    assert pull.labels == set()


@pytest.mark.config(files={"a/b/c/OWNERS": "approvers: [dave]"})
async def test_a_tree_that_github_truncates_is_walked(github, repo, dave):
    github.tree_limit = 2

    assert await owns(dave, repo, "a/b/c/file")


@pytest.mark.config(files={"linked/OWNERS": Symlink("../api/OWNERS")})
async def test_a_symlinked_owners_file_is_skipped(repo, alice, bob):
    assert not await owns(bob, repo, "linked/file")
    assert await owns(alice, repo, "linked/file")


async def test_the_approval_of_a_removed_collaborator_stops_counting(repo, pull, bob):
    await bob.comment(pull, "/approve")

    await repo.remove_collaborator(bob)

    assert pull.labels == set()


async def test_a_removed_collaborator_cannot_approve_though_the_webhook_was_lost(bot, github, repo, pull, bob):
    with github.holding_webhooks():
        await repo.remove_collaborator(bob)

    await bob.comment(pull, "/approve")

    assert "Ask `alice`" in bot.reply(pull)
    assert pull.label_history == []


async def test_nor_can_they_approve_as_an_author(github, repo, pull, bob):
    with github.holding_webhooks():
        await repo.remove_collaborator(bob)

    assert not await owns(bob, repo, "api/new.py")


@pytest.mark.config(files={"api/OWNERS": "approvers: [007, no]"})
@pytest.mark.parametrize("login", ["007", "no"])
async def test_a_login_that_looks_like_a_number_or_a_flag_is_a_login(github, repo, login):
    repo.add_member(github.person(login))

    assert await owns(github.person(login), repo, "api/types.py")


@pytest.mark.config(files={"api/OWNERS": BROKEN})
async def test_a_broken_file_blocks_its_directory_with_file_and_line(bot, pull, alice):
    await alice.comment(pull, "/approve")

    assert "approval comment" in bot.reply(pull)
    assert "`api/OWNERS:3`" in notice(bot, pull)
    assert pull.labels == set()


@pytest.mark.config(files={"api/OWNERS": BROKEN})
@pytest.mark.parametrize(("text", "labels"), [("approvers: [bob]", {"approved"}), (BROKEN + "# still", set())])
async def test_the_parents_approvers_approve_only_a_change_that_mends_it(repo, alice, text, labels):
    pull = await alice.open_pull(repo, {"api/OWNERS": text})

    assert pull.labels == labels


@pytest.mark.config(files={"OWNERS": BROKEN})
async def test_a_writer_approves_the_repair_of_the_root_file(repo, carol, dave):
    pull = await dave.open_pull(repo, {"OWNERS": "approvers: [dave]"})
    assert pull.labels == set()

    await carol.comment(pull, "/approve")
    assert pull.labels == {"approved"}


@pytest.mark.config(files=NO_OWNERS)
async def test_without_owners_nobody_approves(repo, alice):
    assert not await owns(alice, repo, "file")


@writers_approve
@pytest.mark.config(files=NO_OWNERS | {"docs/OWNERS": "approvers: [carol]"})
async def test_writers_can_approve_what_no_owners_file_covers(bot, repo, pull, bob, dave):
    await dave.comment(pull, "/approve")
    assert "covers none" in bot.reply(pull)
    assert pull.labels == set()

    await bob.comment(pull, "/approve")
    assert pull.labels == {"approved"}
    assert not await owns(bob, repo, "docs/guide.md")


@writers_approve
@pytest.mark.config(files=NO_OWNERS)
async def test_an_authors_write_access_is_read_afresh(repo, dave):
    for level in ("read", "write", "read"):
        repo.add_member(dave, level)

        assert await owns(dave, repo, "file") == (level == "write")


@pytest.mark.config(files={"api/OWNERS": "approvers: [oscar]"})
@pytest.mark.parametrize(
    "counts",
    [False, pytest.param(True, marks=pytest.mark.config(plugins_yaml="owners: {skip_collaborators: [acme/widget]}"))],
)
async def test_a_stranger_in_owners_counts_only_with_skip_collaborators(repo, oscar, counts):
    assert await owns(oscar, repo, "api/types.py") == counts


@pytest.mark.config(files={"docs/plan.md": "---\napprovers: [dave]\n---\n# Plan\n"})
@pytest.mark.parametrize(
    "counts", [False, pytest.param(True, marks=pytest.mark.config(plugins_yaml="owners: {mdyamlrepos: [acme]}"))]
)
async def test_a_markdown_header_counts_only_with_mdyamlrepos_and_for_its_own_file(repo, dave, counts):
    assert await owns(dave, repo, "docs/plan.md") == counts
    assert not await owns(dave, repo, "docs/other.md")


@pytest.mark.config(
    plugins_yaml="""
    owners:
      filenames:
        acme/widget: {owners: KEEPERS, owners_aliases: TEAMS}
        acme: {owners: OTHERS, owners_aliases: OTHER_TEAMS}
    """,
    files={"KEEPERS": "approvers: [leads]", "TEAMS": "aliases: {leads: [dave]}", "OTHERS": "approvers: [alice]"},
)
async def test_the_files_can_have_other_names_and_the_repositorys_come_first(repo, alice, dave):
    assert await owns(dave, repo, "file")
    assert not await owns(alice, repo, "file")


def denylist(settings, key="owners_dir_denylist"):
    return pytest.mark.config(config_yaml=f"{key}: {{{settings}}}")


@pytest.mark.config(files={"vendor/x/OWNERS": "approvers: [dave]", "gen/a/OWNERS": "approvers: [dave]"})
@pytest.mark.parametrize(
    ("directory", "counts"),
    [
        ("vendor/x", True),
        ("gen/a", True),
        pytest.param("gen/a", False, marks=denylist("default: [^gen$]")),
        pytest.param("gen/a", False, marks=denylist("default: [^gen$]", "owners_dir_blacklist")),
        pytest.param("gen/a", False, marks=denylist("repos: {acme: [gen], acme/widget: [other]}")),
        pytest.param("gen/a", False, marks=denylist("repos: {acme/widget: [gen]}")),
        pytest.param("gen/a", True, marks=denylist("repos: {acme/other: [gen]}")),
    ],
)
async def test_the_denylist_hides_owners_files_at_and_below_a_match(repo, dave, directory, counts):
    assert await owns(dave, repo, f"{directory}/file") == counts


@pytest.mark.config(files={"vendor/x/y/OWNERS": "approvers: [dave]"})
@pytest.mark.parametrize("counts", [False, pytest.param(True, marks=denylist("ignore_preconfigured_defaults: true"))])
async def test_the_built_in_denylist_can_be_switched_off(repo, dave, counts):
    assert await owns(dave, repo, "vendor/x/y/file") == counts
