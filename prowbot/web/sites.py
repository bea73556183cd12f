"""The dashboard's general pages."""

from prowbot.dashboard import Site

SITES: tuple[Site, ...] = ()
