"""Backports a merged pull request to other branches, and keeps one comment that shows the state of each pick."""

from prowbot.api import Plugin
from prowbot.plugins.backports.cherrypicker import pages, progress, requests, workers
from prowbot.plugins.backports.cherrypicker.options import OPTIONS
from prowbot.plugins.backports.cherrypicker.texts import CONFLICT_LABEL

plugin = Plugin(
    "cherrypicker",
    __doc__,
    options=[OPTIONS],
    pages=pages.pages,
    replaces=("cherrypicker", "cherrypick"),
    parts=[requests.handlers, progress.handlers, workers.handlers],
)
plugin.label(
    CONFLICT_LABEL,
    color="e11d21",
    description="A backport with conflict markers. Resolve them, then remove this label.",
    blocks="This backport holds conflict markers.",
    remedy="Resolve them, push, and remove the label.",
    kind="conflict",
)
