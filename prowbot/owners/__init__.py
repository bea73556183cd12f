"""Who owns which files, and whether their approvals suffice. Nothing here does I/O."""

from prowbot.owners.coverage import Area, Basis, Coverage, Status, compute_coverage
from prowbot.owners.files import BUILT_IN_DENYLIST, Aliases, Entry, Layout, OwnersFile, Role
from prowbot.owners.parsing import MAX_FILE_BYTES, parse_aliases, parse_owners
from prowbot.owners.resolution import Owners, People
from prowbot.owners.suggestions import Suggestions, suggest

__all__ = [
    "BUILT_IN_DENYLIST",
    "MAX_FILE_BYTES",
    "Aliases",
    "Area",
    "Basis",
    "Coverage",
    "Entry",
    "Layout",
    "Owners",
    "OwnersFile",
    "People",
    "Role",
    "Status",
    "Suggestions",
    "compute_coverage",
    "parse_aliases",
    "parse_owners",
    "suggest",
]
