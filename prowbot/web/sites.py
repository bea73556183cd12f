"""The dashboard's general pages."""

from prowbot.dashboard import Site
from prowbot.web.access import pages as access

SITES: tuple[Site, ...] = (access.site,)
