"""Backports a merged pull request to other branches, and keeps one comment that shows the state of each pick."""

from prowbot.api import Plugin
from prowbot.plugins.backports.cherrypicker import pages, progress, requests, workers
from prowbot.plugins.backports.cherrypicker.options import OPTIONS

plugin = Plugin(
    "cherrypicker",
    __doc__,
    options=[OPTIONS],
    pages=pages.pages,
    replaces=("cherrypicker", "cherrypick"),
    parts=[requests.handlers, progress.handlers, workers.handlers],
)
