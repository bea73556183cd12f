import pytest

from tests.plugins.jobs.trigger.example import config, job

TEMPLATE = "See {{.Spec.Refs.Repo}} {{with index .Spec.Refs.Pulls 0}}{{.Author}}{{end}}"


@pytest.mark.config("trigger", **config(job("unit"), plank={"report_templates": {"acme": TEMPLATE}}))
async def test_the_failure_comment_has_the_report_template(bot, repo, erin):
    pull = await erin.open_pull(repo, files={"fail-unit": ""})

    assert "\nSee widget erin\n" in bot.topic(pull, "tests").body
