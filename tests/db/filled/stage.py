"""What GitHub holds before anyone comments. The recording and the test that opens it both start from here."""

import json
import zlib
from datetime import datetime
from types import SimpleNamespace

from tests.plugins.bugs.example import RULES, title
from tests.plugins.jobs.runs.jobs import job, job_file

PLUGINS = "assign label lifecycle hold lgtm approve trigger bugzilla cherrypicker dco blunderbuss needs-rebase"
PLUGINS += " invalidcommitmsg"
OPTIONS = "triage: {acme/widget: {}}\nrunners: {local: {sandbox: none}}"
REVIEW = "/lgtm\n/approve\n/hold for the release\n/test unit"


def configure(bot):
    bot.configure(PLUGINS, plugins_yaml=RULES, prowbot_yaml=OPTIONS)
    (bot.config_dir / "jobs").mkdir(exist_ok=True)
    jobs = job_file([job("unit", "echo all is well")], [job("publish")], [job("yearly", cron="0 0 1 12 *")])
    (bot.config_dir / "jobs/widget.yaml").write_text(jobs)


async def set_stage(repo, bug, erin):
    repo.create_branch("release-4.10")
    return SimpleNamespace(
        reviewed=await erin.open_pull(repo, title="Prüfung 🎉", files={"api/types.py": "v1\n"}),
        stalled=await erin.open_pull(repo, title="Fixes #4", files={"api/more.py": "v1\n"}),
        merged=await erin.open_pull(repo, title=title(bug), files={"docs/guide.md": "v1\n"}),
        idle=await erin.open_issue(repo),
        unsent=await erin.open_issue(repo),
        unread=await erin.open_issue(repo),
    )


async def restore_comments(github, stage, tables):
    """Put back the recording's comments that gave an lgtm, an approval or a hold, with their ids."""

    async def restore(pull, body, id, at):
        with github.holding_webhooks(), github.same_second():
            record = (await github.person("bob").comment(pull, body)).record
        record.id, record.created_at, record.updated_at = id, at, at

    hold = next(row for row in tables["ledger"] if (row["repo"], row["kind"]) == ("acme/widget", "hold"))
    await restore(stage.reviewed, REVIEW, hold["text_id"], datetime.fromisoformat(f"{hold['at']}Z"))

    stalled = ("acme/widget", stage.stalled.number, "issue_comment")
    for delivery in tables["deliveries"]:  # this one has no ledger row yet
        if (delivery["repo"], delivery["number"], delivery["event"]) == stalled:
            comment = json.loads(zlib.decompress(delivery["body"]))["comment"]
            if comment["user"]["login"] == "bob":
                at = datetime.fromisoformat(comment["created_at"])
                await restore(stage.stalled, comment["body"], comment["id"], at)
