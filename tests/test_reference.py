from pathlib import Path

import pytest

from prowbot.engine.plugin.registry import PluginRegistry
from prowbot.plugins import BUILT_IN, load_plugins
from prowbot.reference import pages

ROOT = Path(__file__).parent.parent
PAGES = pages(BUILT_IN)


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name], "run `make docs`"


def test_every_command_has_help():
    commands = [command for plugin in load_plugins() for command in plugin.commands]
    assert [command.syntax.synopsis for command in commands if not command.help] == []


def test_the_example_config_loads_without_a_warning():
    config = PluginRegistry(load_plugins()).load_config(ROOT / "config")

    assert config.warnings == ()
    assert {"approve", "lgtm"} <= config.plugins_for("your-org/any")
