import pytest

from prowbot.config import load_config
from prowbot.plugins.cherrypicker import plugin


@pytest.mark.parametrize("name", ["cherrypicker", "cherrypick"])
def test_prows_entry_switches_the_built_in_plugin_on_and_others_are_warned_of(tmp_path, name):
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
    [warning] = map(str, config.warnings)
    assert "plugins.yaml:6" in warning
    assert "`needs-rebase`" in warning
