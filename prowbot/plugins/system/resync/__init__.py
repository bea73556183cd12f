"""Finds what webhooks did not bring: it runs missed commands once, and has the rules repair labels."""

from prowbot.api import Plugin
from prowbot.plugins.system.resync.hooks import RecoverDeliveries, recover_deliveries, recovery_period
from prowbot.plugins.system.resync.options import RESYNC, resync_period
from prowbot.plugins.system.resync.recovery import recover_hook
from prowbot.plugins.system.resync.reloads import ApplyNewConfig, apply_new_config
from prowbot.plugins.system.resync.rounds import StartResync, SweepRepos, start_resync, sweep_repos
from prowbot.plugins.system.resync.sweep import sweep_repo
from prowbot.plugins.system.resync.visits import (
    AdoptItem,
    CompareItem,
    RunRules,
    _needs_comparison,
    _read_ahead,
    compare,
    resync_item,
)

plugin = Plugin("resync", __doc__, options=[RESYNC], always_on=True)

plugin.listen(CompareItem, when=_needs_comparison, needs=[_read_ahead])(compare)
plugin.wake_on(AdoptItem, RunRules)
plugin.add_workers(
    start_resync, sweep_repos, sweep_repo, resync_item, recover_deliveries, recover_hook, apply_new_config
)
plugin.repeat(RecoverDeliveries(), every=recovery_period)
plugin.repeat(SweepRepos(), every=resync_period)
plugin.after_start(lambda config: StartResync() if resync_period(config) else None)
plugin.after_start(lambda config: ApplyNewConfig())
