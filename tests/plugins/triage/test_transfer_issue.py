import pytest

pytestmark = pytest.mark.config("transfer-issue label")


@pytest.fixture
def gadget(github, repo):
    return github.create_repo("acme/gadget", labels=["kind/bug"])


@pytest.fixture
def vault(github, repo):
    return github.create_repo("acme/vault", private=True)


@pytest.fixture
def ask(bot, issue):
    async def comment_and_wait(person, text):
        await person.comment(issue, text)
        await bot.wait(seconds=6)

    return comment_and_wait


async def test_a_member_moves_an_issue_after_the_comments_other_commands(ask, repo, gadget, dave):
    await ask(dave, "/transfer gadget\n/kind bug")

    [moved] = gadget.threads
    assert (repo.threads, moved.labels, moved.bot_comments) == ([], {"kind/bug"}, [])


async def test_a_lost_answer_moves_nothing_twice(github, bot, ask, gadget, dave):
    github.fail(502, "POST", "/graphql", times=1, takes_effect=True)

    await ask(dave, "/transfer-issue acme/gadget")
    await bot.wait(minutes=2)

    [moved] = gadget.threads
    assert moved.bot_comments == []
    assert [call.route for call in github.calls].count("/graphql") == 1


async def test_a_stranger_or_a_bad_destination_is_refused(bot, ask, issue, gadget, dave, oscar):
    for person, repo, why in [
        (oscar, "gadget", "only for members"),
        (dave, "other/gadget", "only within `acme`"),
        (dave, "Widget", "is in `acme/Widget` already"),
    ]:
        await ask(person, f"/transfer {repo}")
        assert why in bot.reply(issue)
    assert gadget.threads == []


async def test_a_private_repository_looks_like_a_missing_one_without_write_access(bot, ask, issue, vault, bob):
    await ask(bob, "/transfer vault")
    refusal = bot.reply(issue)
    await ask(bob, "/transfer nowhere")

    assert refusal == bot.reply(issue).replace("nowhere", "vault")
    assert vault.threads == []


async def test_a_move_into_a_private_repository_takes_write_access_to_both(bot, ask, issue, vault, bob, dave):
    vault.add_member(bob)
    vault.add_member(dave)

    await ask(dave, "/transfer vault")
    assert "takes write access here" in bot.reply(issue)

    await ask(bob, "/transfer vault")
    [moved] = vault.threads
    assert len(bot.replies(moved)) == 1  # the refusal has moved with the issue


async def test_not_even_an_admin_makes_a_private_issue_public(github, bot, ask, repo, issue, gadget, alice):
    await repo.set_private(True)
    gadget.add_member(alice, "admin")

    await ask(alice, "/transfer gadget")

    assert "this repository is private, and `acme/gadget` is public" in bot.reply(issue)
    assert "/graphql" not in [call.route for call in github.calls]


@pytest.mark.config(plugins_yaml="label: {restricted_labels: {acme/gadget: [{label: kind/bug}]}}")
async def test_a_transfer_carries_no_label_past_a_restriction(bot, ask, issue, gadget, dave):
    await ask(dave, "/kind bug\n/transfer gadget")

    assert "takes write access to `acme/gadget`, as it restricts `kind/bug`" in bot.reply(issue)


async def test_a_repository_that_is_not_served_takes_write_access(bot, ask, issue, gadget, dave):
    (bot.config_dir / "plugins.yaml").write_text("plugins: {acme/widget: [transfer-issue]}")
    await bot.restart()

    await ask(dave, "/transfer gadget")
    assert "as the bot does not serve it" in bot.reply(issue)

    gadget.add_member(dave)
    await ask(dave, "/transfer gadget")
    [moved] = gadget.threads
    assert len(bot.replies(moved)) == 1  # the refusal has moved with the issue


@pytest.mark.parametrize(("shadowed", "replies"), [("acme/widget", 0), ("acme/gadget", 1)])
async def test_nothing_moves_out_of_or_into_shadow_mode(bot, ask, issue, gadget, bob, shadowed, replies):
    bot.configure("transfer-issue", prowbot_yaml=f"shadow: {{{shadowed}: true}}")
    await bot.restart()

    await ask(bob, "/transfer gadget")

    assert (gadget.threads, len(bot.replies(issue))) == ([], replies)


@pytest.mark.parametrize("plugins", ["issue-management", "issue-management transfer-issue"])
async def test_issue_management_has_the_command_too_and_answers_once(bot, ask, issue, gadget, bob, plugins):
    bot.configure(plugins)
    await bot.restart()

    await ask(bob, "/transfer nowhere")
    assert bot.reply(issue).count("the issue stays here") == 1

    await ask(bob, "/transfer gadget")
    [moved] = gadget.threads
    assert len(bot.replies(moved)) == 1  # the refusal has moved with the issue


async def test_an_app_transfers_only_where_it_is_installed(github, bot, ask, repo, issue, gadget, vault, alice):
    vault.add_member(alice)
    app = github.register_app("gatekeeper")
    github.install_app_only_on(repo, gadget)
    del bot.settings["github_token"]
    bot.settings |= {"github_app_id": app.id, "github_private_key": app.private_key}
    await bot.restart()

    await ask(alice, "/transfer vault")
    assert "you or the bot may not write to it" in bot.reply(issue)

    await ask(alice, "/transfer gadget")
    [moved] = gadget.threads
    assert len(bot.replies(moved)) == 1  # the refusal has moved with the issue
