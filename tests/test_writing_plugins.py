"""The first plugin of docs/writing-plugins.md passes its test, and the page's other code is the example package's."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
BLOCKS = re.findall(r"```(?:python|toml)\n(?:# (\S+)\n)?(.*?)```", (ROOT / "docs/writing-plugins.md").read_text(), re.S)
FILES = {name: code for name, code in BLOCKS if name}


def run(name):
    names = {"__name__": name}
    exec(FILES[name], names)
    return names


async def test_the_first_plugin_passes_its_test(bot, repo, erin, bob, oscar):
    [entry] = tomllib.loads(FILES["pyproject.toml"])["project"]["entry-points"]["prowbot.plugins"].values()
    package, _, attribute = entry.partition(":")
    its_test = run("tests/test_changelog.py")["test_a_collaborator_can_waive_the_entry"]
    bot.plugins.append(run(f"{package}/__init__.py")[attribute])
    bot.configure(*its_test.pytestmark[0].args)
    await bot.restart()

    await its_test(bot, await erin.open_pull(repo, files={"api/types.py": "v1"}), bob, oscar)


def test_every_excerpt_is_in_the_example():
    example = "".join(path.read_text() for path in ROOT.glob("examples/security-review/acme_security/*.py"))
    excerpts = [code for name, code in BLOCKS if not name]

    assert excerpts
    assert [code for code in excerpts if code not in example] == []
