"""What set-up refuses, and the files that must follow the code."""

from pathlib import Path

from prowbot.config.starter import starter_files
from prowbot.github.needs import EVENTS, PERMISSIONS

ROOT = Path(__file__).parents[2]


def test_the_config_folder_is_the_starter():
    assert {name: (ROOT / "config" / name).read_bytes() for name in starter_files()} == starter_files()


def test_the_docs_list_each_permission_and_event():
    docs = (ROOT / "docs/setup.md").read_text()

    assert [each for each in PERMISSIONS if f"`{each.name}` | {each.level}" not in docs] == []
    assert [each for each in EVENTS if f"`{each}`" not in docs] == []


async def test_set_up_refuses_strangers_and_bad_input(stranger, operator):
    await stranger.get("/setup", 401)
    await operator.get("/setup/created?code=1&state=wrong", 400)
    await operator.post("/setup/address", 400, address="bot.example.com")
    await operator.post("/setup/switch-on", 400, scope="acme: {}")
    assert "The bot acts as ci-robot" in (await operator.get("/setup")).text
