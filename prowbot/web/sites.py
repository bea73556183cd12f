"""The dashboard's general pages."""

from prowbot.dashboard import Site
from prowbot.web import setup
from prowbot.web.access import pages as access
from prowbot.web.pages import audit, config, dead_letters, events, help, overview, shadow

SITES: tuple[Site, ...] = (
    overview.site,
    events.site,
    dead_letters.site,
    audit.site,
    shadow.site,
    help.site,
    config.site,
    access.site,
    setup.site,
)
