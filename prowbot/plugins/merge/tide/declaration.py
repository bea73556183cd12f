"""Merges the pull requests that meet a `tide` query once they are tested, and says in a status why others wait."""

from prowbot.engine.plugin.declaration import Plugin
from prowbot.plugins.merge.merging.options import TIDE
from prowbot.plugins.merge.merging.settings import MERGE

plugin = Plugin("tide", __doc__, options=[TIDE, MERGE], goes_last=True)
