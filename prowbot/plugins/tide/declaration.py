"""Merges the pull requests that meet a `tide` query once they are tested, and says in a status why others wait."""

from prowbot.engine.plugin import Plugin
from prowbot.plugins.merging.options import TIDE
from prowbot.plugins.merging.settings import MERGE

plugin = Plugin("tide", __doc__, options=[TIDE, MERGE], goes_last=True)
