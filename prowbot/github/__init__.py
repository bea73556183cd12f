"""Everything that prowbot asks of GitHub or hears from it. Only our own types and errors leave this package."""

from prowbot.github.budget import Quota
from prowbot.github.client import GitHub
from prowbot.github.credentials import AppKey, Token
from prowbot.github.reads import Reader
from prowbot.github.reads.contents import EntryKind, Tree, TreeEntry
from prowbot.github.writer import Writer, Written

__all__ = ["AppKey", "EntryKind", "GitHub", "Quota", "Reader", "Token", "Tree", "TreeEntry", "Writer", "Written"]
