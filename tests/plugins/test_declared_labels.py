"""Each list of labels that is fed by the plugins' declarations still has what the released version had."""

from pathlib import Path

import pytest
import yaml

from prowbot.engine.plugin.registry import PluginRegistry
from prowbot.plugins import BUILT_IN
from prowbot.plugins.backports.cherry_pick_approved import blocking_labels
from prowbot.plugins.merge.blockers.labels import about_missing, about_unwanted
from prowbot.plugins.merge.config.unset_labels import setters_of
from prowbot.plugins.merge.requirements import blocks_by_convention
from prowbot.web.setup.steps import wanted_labels

RELEASED = yaml.safe_load(Path(__file__).with_name("released_labels.yaml").read_text())
REPO = "acme/widget"


@pytest.fixture
def load(tmp_path):
    def load(*plugins):
        (tmp_path / "plugins.yaml").write_text(yaml.safe_dump({"plugins": {"acme": {"plugins": list(plugins)}}}))
        return PluginRegistry(BUILT_IN).load_config(tmp_path)

    return load


def described(blocker):
    return [blocker.kind.value, blocker.why, blocker.remedy, blocker.command]


def test_no_label_is_declared_twice():
    names = [label.name.lower() for plugin in BUILT_IN for label in plugin.labels]

    assert sorted(names) == sorted(set(names))


def test_labels_keep_their_colours_and_descriptions(load):
    looks = {entry.name: [entry.color, entry.description] for entry in load().labels_for(REPO).values()}

    assert {name: looks.get(name) for name in RELEASED["looks"]} == RELEASED["looks"]


def test_labels_keep_the_plugins_that_set_them(load):
    config = load()

    assert {name: set(setters_of(config, REPO, name)) for name in [*RELEASED["setters"], "needs-kind"]} == {
        "needs-kind": set(),
        **{name: {plugin} for name, plugin in RELEASED["setters"].items()},
    }


def test_blocking_and_missing_labels_keep_their_explanations(load):
    declared = load().declared_labels

    assert {name: described(about_unwanted(name, declared)) for name in RELEASED["blocking"]} == RELEASED["blocking"]
    assert {name: described(about_missing(name, declared)) for name in RELEASED["missing"]} == RELEASED["missing"]
    for name in RELEASED["looks"]:
        assert blocks_by_convention(name, declared, frozenset()) == (name in RELEASED["blocking"]), name


@pytest.mark.parametrize(("plugin", "names"), RELEASED["set_up"].items())
def test_set_up_creates_the_same_labels(load, plugin, names):
    assert sorted(label.name for label in wanted_labels(load(plugin), REPO)) == names


def test_the_same_labels_keep_a_cherry_pick_from_being_approved(load):
    released = RELEASED["looks"].keys() | RELEASED["blocking"].keys()

    assert [name for name in blocking_labels(load(), REPO) if name in released] == RELEASED["cherry_pick_obstacles"]
