"""The Jobs pages. Importing a part registers its routes."""

from prowbot.plugins.jobs.ci.pages import history, lists, output, run  # noqa: F401
from prowbot.plugins.jobs.ci.pages.declaration import pages

__all__ = ["pages"]
