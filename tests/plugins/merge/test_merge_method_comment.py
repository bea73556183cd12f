import pytest


@pytest.mark.config("merge-method-comment", config_yaml="tide: {squash_label: squash, merge_label: keep}")
async def test_one_comment_says_what_becomes_of_several_commits(bot, repo, pull, erin, bob):
    assert pull.bot_comments == []

    await erin.push(pull)
    await erin.push(pull)
    comment = bot.topic(pull, "merge-method")
    assert "kept, under a merge commit. To have them squashed into one, add the label `squash`." in comment.body
    assert ("keep`" in comment.body, comment.edits) == (False, 0)

    await repo.create_label("squash")
    await bob.label(pull, "squash")
    assert "will be squashed into one, as the label `squash` asks" in comment.body

    await repo.create_label("keep")
    await bob.label(pull, "keep")
    assert "labels ask for different ways to merge" in comment.body

    await erin.squash(pull)
    assert pull.bot_comments == []
