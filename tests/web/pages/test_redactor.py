import pytest

from prowbot.web.access.viewers import Redactor


@pytest.mark.parametrize(
    ("text", "is_hidden"),
    [
        ("Acme/Vault", True),
        ("jobs/acme/vault/unit.yaml:3", True),
        ("acme/vault.yaml", True),
        ("It is off for acme/vault.", True),
        ("acme/vault@main", True),
        ("acme/vault-docs", False),
        ("not-acme/vault", False),
    ],
)
def test_only_the_whole_name_is_redacted(text, is_hidden):
    assert Redactor(frozenset({"acme/vault"})).is_hidden(text) is is_hidden


def test_an_option_of_any_name_is_redacted():
    options = {"novel": ["acme/vault", "acme/widget"], "nested": {"by": {"acme/vault": 1, "*": 2}}}

    assert Redactor(frozenset({"acme/vault"})).options(options) == {
        "novel": ["…", "acme/widget"],
        "nested": {"by": {"*": 2}},
    }


async def test_config_and_set_up_name_a_private_repository_only_to_its_readers(bot, github, repo, visitor, operator):
    github.create_repo("acme/vault", {"a": "b"}, private=True)
    files = {
        "plugins.yaml": "plugins: {acme/widget: [trigger], acme/vault: [hold]}",
        "config.yaml": "github_reporter: {no_comment_repos: [acme/vault, acme/unheard-of]}",
        "prowbot.yaml": "dashboard: {admins: [olga]}",
    }
    for name, content in files.items():
        (bot.config_dir / name).write_text(content)
    await bot.restart()
    (bot.config_dir / "plugins.yaml").write_text("plugins: {acme/vault: 7}")
    await operator.post("/config/reload")
    admin = await visitor(github.person("olga"))

    for path in ("/config?repo=acme/widget", "/setup"):
        text = (await admin.get(path)).text
        assert ("acme/widget" in text, "vault" in text, "unheard-of" in text) == (True, False, False), path
        assert "acme/vault" in (await operator.get(path)).text
