"""What set-up refuses, and the files that must follow the code."""

from html import unescape
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from prowbot.config.starter import starter_files
from prowbot.github.manifest import EVENTS, PERMISSIONS
from prowbot.server import _log_sign_in_link
from prowbot.testing import OPERATOR

ROOT = Path(__file__).parents[2]


def test_the_config_folder_is_the_starter():
    assert {name: (ROOT / "config" / name).read_bytes() for name in starter_files()} == starter_files()


def test_the_docs_list_each_permission_and_event():
    docs = (ROOT / "docs/getting-started.md").read_text()

    assert [each for each in PERMISSIONS if f"`{each.name}` | {each.level}" not in docs] == []
    assert [each for each in EVENTS if f"`{each}`" not in docs] == []


async def test_set_up_refuses_strangers_and_bad_input(stranger, operator):
    await stranger.get("/setup", 401)
    await operator.get("/setup/created?code=1&state=wrong", 400)
    await operator.post("/setup/address", 400, address="bot.example.com")
    await operator.post("/setup/switch-on", 400, scope="acme: {}")
    assert "The bot acts as ci-robot" in (await operator.get("/setup")).text


async def test_github_is_not_asked_about_the_placeholder(bot, github, stranger):
    for name, content in starter_files().items():
        (bot.config_dir / name).write_bytes(content)
    await bot.restart()

    assert "No repository to show yet" in (await stranger.get("/")).text
    assert "your-org" not in str(github.calls)


async def test_the_set_up_link_has_the_address_that_the_environment_gives(bot):
    await bot.stop()
    del bot.settings["github_token"]
    bot.settings["public_url"] = "https://bot.example.com"
    await bot.start()

    with capture_logs() as said:
        await _log_sign_in_link(bot.app, bot.app.credentials.settings)

    assert any("https://bot.example.com/login/link?token=" in line["event"] for line in said)


@pytest.mark.parametrize(("choice", "is_public"), [("", "false"), ("&public=yes", "true")])
async def test_the_app_is_public_only_if_that_is_chosen(bot, visitor, choice, is_public):
    del bot.settings["github_token"], bot.settings["webhook_secret"]
    bot.settings["public_url"] = "https://bot.example.com"
    await bot.restart()

    page = await (await visitor(OPERATOR)).get(f"/setup/app?org=acme{choice}")

    assert f'"public": {is_public}' in unescape(page.html)
