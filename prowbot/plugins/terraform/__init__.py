"""Puts the terraform plugin together. Importing a part registers its handlers."""

from prowbot.api import PULL_REQUESTS
from prowbot.plugins.terraform import applying, planning, unlocking, waiving  # noqa: F401
from prowbot.plugins.terraform.base_check import check_base
from prowbot.plugins.terraform.declaration import plugin
from prowbot.plugins.terraform.finding import find_projects
from prowbot.plugins.terraform.locks import settle_locks
from prowbot.plugins.terraform.running import run_apply, run_plan
from prowbot.plugins.terraform.showing import show
from prowbot.plugins.terraform.sweep import sweep_locks

__all__ = ["plugin"]

plugin.rule(on=PULL_REQUESTS)(show)  # after the rules that change what it shows
plugin.add_workers(find_projects, check_base, settle_locks, sweep_locks, run_plan, run_apply)
