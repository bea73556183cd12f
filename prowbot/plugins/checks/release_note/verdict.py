"""Which label a release note earns."""

import re

from prowbot.api import Item
from prowbot.plugins.shared.note_block import note_in

NOTE = "release-note"
NO_NOTE = "release-note-none"
ACTION_REQUIRED = "release-note-action-required"
NEEDED = "do-not-merge/release-note-label-needed"
LABELS = (NOTE, NO_NOTE, ACTION_REQUIRED, NEEDED)

DEPRECATION = "kind/deprecation"

_NONE = re.compile(r"\W*+(?:none|no)\W*+", re.IGNORECASE)


def has_real_note(item: Item) -> bool:
    note = note_in(item.body) or ""
    return bool(note) and not _NONE.fullmatch(note)


def label_for(item: Item) -> str:
    note = note_in(item.body) or ""
    if has_real_note(item):
        return ACTION_REQUIRED if "action required" in note.lower() else NOTE
    says_none = bool(note) or item.has_label(NO_NOTE)
    return NO_NOTE if says_none and not item.has_label(DEPRECATION) else NEEDED
