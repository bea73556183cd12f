"""Real jobs that a pull request steers with its files.

`fail-JOB` fails the job. `slow-JOB` keeps it running. With `needs-JOB`, it fails until the path in that file exists.
"""

import json

from prowbot.plugins.jobs.runs.record import Run

SCRIPT = """
test ! -e slow-$JOB_NAME || sleep 600
test ! -e needs-$JOB_NAME || test -e "$(cat needs-$JOB_NAME)" || exit 1
test ! -e fail-$JOB_NAME
"""
NO_SANDBOX = "runners: {local: {sandbox: none, max_parallel: 4}}\n"


def job(name, script=SCRIPT, **keys):
    spec = {"containers": [{"image": "unused", "command": ["sh", "-c", script]}]}
    return {"name": name, "always_run": True, "decorate": True, "spec": spec} | keys


def config(*jobs, prowbot_yaml="", **keys):
    """Arguments for `pytest.mark.config`."""
    config_yaml = json.dumps({"presubmits": {"acme/widget": jobs}} | keys)
    return {"config_yaml": config_yaml, "prowbot_yaml": NO_SANDBOX + prowbot_yaml}


def triggers(**options):
    return f"triggers: {json.dumps([{'repos': ['acme']} | options])}"


async def runs(bot):
    """In the order in which they were asked for."""
    return sorted(await bot.rows(Run), key=lambda run: (run.number, run.sequence))


async def ran(bot):
    return [run.job for run in await runs(bot) if not run.waived]
