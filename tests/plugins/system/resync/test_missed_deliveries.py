import pytest

from prowbot.db.tables import DeliveryRow
from prowbot.plugins.system.resync import deliveries

HOLD = "do-not-merge/hold"

pytestmark = pytest.mark.config("hold label", prowbot_yaml="resync: {every: 24h}")


def fetched(github):
    return [call.path for call in github.calls if call.route.endswith("/deliveries/{id}")]


@pytest.mark.parametrize("place", ["app", "org", "repo"])
async def test_deliveries_that_failed_while_we_were_down_are_fetched_once(place, github, bot, repo, erin, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_FETCHED", 2)
    pull = await erin.open_pull(repo, files={"a": "1"})
    unserved = github.create_repo("other/gadget")
    if place == "app":
        app = github.register_app("gatekeeper")
        del bot.settings["github_token"]
        bot.settings |= {"github_app_id": app.id, "github_private_key": app.private_key}
    else:
        github.show_webhook_on(place)
    await bot.stop()
    comment = await erin.comment(pull, "/kind bug")
    await erin.edit_comment(comment, "/kind bug\n/hold")  # no list says who made an edit
    await erin.open_issue(unserved)

    await bot.start()
    await bot.wait(seconds=5)

    assert pull.labels == {"kind/bug", HOLD}
    assert [row.action for row in await bot.rows(DeliveryRow)].count("edited") == 1
    await bot.wait(minutes=1)
    await bot.restart()
    await bot.wait(hours=1)
    assert len(fetched(github)) == len(set(fetched(github))) == (2 if place == "repo" else 3)


async def test_a_delivery_from_before_the_switch_on_is_left_out(github, bot, repo, erin):
    github.show_webhook_on("org")
    issue = await erin.open_issue(github.create_repo("acme/late", labels=["kind/bug"]))
    plugins = bot.config_dir / "plugins.yaml"
    plugins.write_text("plugins: {acme: {plugins: [label], excluded_repos: [late]}}")
    await bot.restart()
    await bot.stop()
    await erin.comment(issue, "/kind bug")
    await erin.comment(issue, "a second later")
    plugins.write_text("plugins: {acme: {plugins: [label]}}")

    await bot.start()
    await bot.wait(seconds=30)

    assert len(fetched(github)) == 2
    assert issue.labels == set()
