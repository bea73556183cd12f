"""Holds the dashboard's options: who its admins are, and which repositories it hides."""

from prowbot.dashboard.options import DASHBOARD, DECK
from prowbot.engine.plugin.declaration import Plugin

plugin = Plugin("dashboard", __doc__, options=[DASHBOARD, DECK], always_on=True)
