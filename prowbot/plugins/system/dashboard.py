"""Holds the dashboard's options: who its admins are, and which repositories it hides."""

from prowbot.api import Plugin
from prowbot.dashboard.options import DASHBOARD, DECK

plugin = Plugin("dashboard", __doc__, options=[DASHBOARD, DECK], always_on=True)
