"""Says who is an admin of the dashboard, and keeps track of which repositories are private."""

from prowbot.dashboard.options import DASHBOARD, DECK
from prowbot.engine.plugin import Plugin

plugin = Plugin("dashboard", __doc__, options=[DASHBOARD, DECK], always_on=True)
