import pytest

from prowbot.config import load_config
from prowbot.plugins.backports.cherrypicker import plugin


@pytest.mark.parametrize("name", ["cherrypicker", "cherrypick"])
def test_prows_entry_switches_the_built_in_plugin_on_and_others_are_forwarded(tmp_path, name):
    (tmp_path / "plugins.yaml").write_text(f"""\
plugins:
  acme: {{plugins: [hold], excluded_repos: [api]}}
external_plugins:
  acme:
    - {{name: {name}, events: [issue_comment, pull_request]}}
    - {{name: needs-rebase}}
  Other/Web:
    - {{name: {name}, endpoint: http://cherrypicker}}
""")

    config = load_config(tmp_path, [], {"hold", plugin.name}, dict.fromkeys(plugin.replaces, plugin.name))

    assert config.plugins_for("acme/web") == {"hold", "cherrypicker"}
    assert config.plugins_for("acme/api") == config.plugins_for("other/web") == {"cherrypicker"}
    assert config.plugins_for("other/api") == set()
    [other] = config.external_plugins_for("Acme/API")
    assert (other.name, other.endpoint) == ("needs-rebase", "http://needs-rebase")
    assert config.external_plugins_for("other/web") == []
    assert config.warnings == ()


@pytest.mark.parametrize("entry", ["{}", "{name: a, endpoint: 'ftp://a'}", "{name: a, endpoint: 'http://a:b'}"])
def test_an_entry_without_a_usable_endpoint_is_warned_of(tmp_path, entry):
    (tmp_path / "plugins.yaml").write_text(f"external_plugins:\n  acme: [{entry}]\n")

    config = load_config(tmp_path, [], set())

    [warning] = map(str, config.warnings)
    assert warning.startswith("plugins.yaml:2")
    assert not config.external_plugins
