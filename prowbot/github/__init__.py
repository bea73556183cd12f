"""The adapter for GitHub's API and webhooks. Callers get prowbot's own types and errors, never GitHub's JSON."""

from prowbot.github.budget import Quota
from prowbot.github.client import GitHub
from prowbot.github.credentials import AppKey, Token
from prowbot.github.reads import Reader
from prowbot.github.reads.contents import EntryKind, Tree, TreeEntry
from prowbot.github.writer import Writer, WriteResult

__all__ = ["AppKey", "EntryKind", "GitHub", "Quota", "Reader", "Token", "Tree", "TreeEntry", "WriteResult", "Writer"]
