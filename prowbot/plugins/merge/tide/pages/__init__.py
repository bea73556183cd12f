"""The merge queue on the dashboard. Importing a part registers its routes."""

from prowbot.plugins.merge.tide.pages import overview, panel, pausing, pool  # noqa: F401
from prowbot.plugins.merge.tide.pages.declaration import pages

__all__ = ["pages"]
