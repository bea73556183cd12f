import os
import subprocess
import sys

import pytest

from acme_security.tables import Review

pytestmark = pytest.mark.config("security", plugins_yaml="security: [{repos: [acme], paths: [^auth/]}]")

NEEDED = {"needs-security-review"}


@pytest.fixture
async def sensitive(repo, erin):
    return await erin.open_pull(repo, files={"auth/login.py": "v1"})


async def test_other_files_need_no_review(pull):
    assert pull.labels == set()


async def test_a_review_counts_until_a_push_or_a_cancel(sensitive, erin, bob):
    assert sensitive.labels == NEEDED
    await bob.comment(sensitive, "/clear")
    assert sensitive.labels == set()

    await erin.push(sensitive, files={"auth/login.py": "v2"})
    assert sensitive.labels == NEEDED

    await bob.comment(sensitive, "/clear")
    await bob.comment(sensitive, "/clear cancel")
    assert sensitive.labels == NEEDED


async def test_neither_the_author_nor_a_stranger_can_clear(bot, sensitive, erin, oscar):
    await erin.comment(sensitive, "/clear")
    assert "your own pull request" in bot.reply(sensitive)
    await oscar.comment(sensitive, "/clear")
    assert "collaborators" in bot.reply(sensitive)

    assert sensitive.labels == NEEDED


async def test_the_label_blocks_the_merge_and_comes_back_if_removed(bot, sensitive, bob):
    await bob.unlabel(sensitive, "needs-security-review")
    await bob.comment(sensitive, "/why")

    assert sensitive.labels == NEEDED
    assert "It is not cleared." in bot.reply(sensitive)


async def test_a_private_key_is_pointed_out_until_it_is_gone(bot, sensitive, erin):
    await erin.push(sensitive, files={"auth/key.pem": "-----BEGIN PRIVATE KEY-----"})
    assert "`auth/key.pem`" in bot.topic(sensitive, "security").body

    await erin.push(sensitive, files={"auth/key.pem": None})
    assert bot.topic(sensitive, "security") is None


async def test_the_page_lists_reviews_of_the_repositories_that_one_may_see(repo, sensitive, bob, stranger):
    await bob.comment(sensitive, "/clear only a rename")
    assert "Cleared by bob only a rename" in (await stranger.get("/security")).text

    await repo.set_private(True)
    assert "No reviews yet" in (await stranger.get("/security")).text


async def test_reviews_follow_a_renamed_repository(bot, repo, sensitive, bob):
    await bob.comment(sensitive, "/clear")

    await repo.rename("gadget")

    assert [review.repo for review in await bot.rows(Review)] == ["acme/gadget"]


async def test_reviews_survive_a_backup_and_a_restore(bot, sensitive, bob, database_url, tmp_path):
    await bob.comment(sensitive, "/clear")
    reviews, restored = await bot.rows(Review), f"sqlite:///{tmp_path}/restored.db"

    run_prowbot(database_url, tmp_path, "db", "backup", "backup.db")
    run_prowbot(restored, tmp_path, "db", "restore", "backup.db")
    bot.settings["database_url"] = restored
    await bot.restart()

    assert await bot.rows(Review) == reviews != []


def run_prowbot(database_url, folder, *arguments):
    env = os.environ | {"PROWBOT_DATABASE_URL": database_url, "PROWBOT_DATA_DIR": str(folder)}
    subprocess.run([sys.executable, "-m", "prowbot", *arguments], env=env, cwd=folder, check=True)
