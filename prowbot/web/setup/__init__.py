"""The first run: from no credentials to a working repository, with no restart."""

from prowbot.web.setup.pages import site

__all__ = ["site"]
