"""The test that CONTRIBUTING.md shows is run as it stands there."""

import re
from pathlib import Path


async def test_the_example_of_rough_mode_passes(github, bot, pull, bob):
    page = (Path(__file__).parent.parent / "CONTRIBUTING.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(example, names)

    await names["test_a_hold_gets_through"](github, bot, pull, bob)
