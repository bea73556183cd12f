"""Puts the trigger plugin together. Importing a part registers its handlers."""

from prowbot.plugins.jobs.ci.running import fail_run, record_progress, release_run
from prowbot.plugins.jobs.ci.turns import await_turn
from prowbot.plugins.jobs.trigger import branches, commands, pulls, report, reruns, retester, vouching  # noqa: F401
from prowbot.plugins.jobs.trigger.declaration import plugin
from prowbot.plugins.jobs.trigger.in_repo_changes import defines_jobs, list_required_jobs
from prowbot.plugins.jobs.trigger.preparing import prepare
from prowbot.plugins.jobs.trigger.withholding import run_unless_withheld

__all__ = ["plugin"]

plugin.add_workers(prepare, await_turn, run_unless_withheld, fail_run, record_progress, release_run)
plugin.add_workers(branches.start_postsubmits, branches.start_periodics)
plugin.add_workers(reruns.rerun_postsubmit, reruns.rerun_periodic)
plugin.add_workers(list_required_jobs)
plugin.watch(defines_jobs)
plugin.after_push(branches.after_push)
plugin.repeat(branches.StartPeriodics(), every=lambda config: branches.TICK if config.jobs.periodics else None)
