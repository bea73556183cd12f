"""Makes up for lost webhooks: runs each missed command once, and has the rules repair labels."""

from prowbot.api import Plugin
from prowbot.plugins.system.resync import deliveries, items, reloads, sweep
from prowbot.plugins.system.resync.options import RESYNC

plugin = Plugin(
    "resync",
    __doc__,
    options=[RESYNC],
    always_on=True,
    parts=[deliveries.handlers, sweep.handlers, items.handlers, reloads.handlers],
)
