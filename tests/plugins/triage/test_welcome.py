import pytest

from prowbot.engine.plugin.registry import PluginRegistry
from prowbot.plugins import load_plugins

pytestmark = pytest.mark.config("welcome")


async def test_only_a_strangers_first_pull_request_is_greeted(github, bot, repo, oscar, erin):
    await oscar.open_issue(repo)
    with github.holding_webhooks() as held:
        first, second = await oscar.open_pull(repo), await oscar.open_pull(repo)
    await github.deliver(*held)
    await oscar.close(first)
    await oscar.close(second)
    third, members = await oscar.open_pull(repo), await erin.open_pull(repo)

    assert "@oscar" in bot.topic(first, "welcome").body
    assert second.comments == third.comments == members.comments == []


@pytest.mark.config(
    plugins_yaml="""
    welcome:
    - {repos: [acme], always_post: true, message_template: "Hi @{{.AuthorLogin}}, this is {{ .Org }}/{{.Repo}}."}
    """
)
async def test_always_post_greets_every_person_and_no_app(github, bot, repo, pull):
    robots = await github.person("renovate[bot]").open_pull(repo)

    assert bot.topic(pull, "welcome").body.startswith("Hi @erin, this is acme/widget.")
    assert robots.comments == []


def test_a_template_with_an_unknown_field_loads_with_a_warning(tmp_path):
    (tmp_path / "plugins.yaml").write_text("welcome: [{repos: [acme], message_template: '{{if .Team}}Hi{{end}}'}]")

    [warning] = PluginRegistry(load_plugins()).load_config(tmp_path).warnings

    assert "no field `.Team`; the default greeting" in warning.message
