"""Puts the merge queue together. Importing a part registers its handlers."""

from prowbot.plugins.merge.tide import gate, membership, sweep  # noqa: F401
from prowbot.plugins.merge.tide.bugs import reread_bug
from prowbot.plugins.merge.tide.declaration import plugin
from prowbot.plugins.merge.tide.merger import merge_pull
from prowbot.plugins.merge.tide.tending import tend_pool

__all__ = ["plugin"]

plugin.add_workers(tend_pool, reread_bug, merge_pull)
