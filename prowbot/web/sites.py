"""The dashboard's general pages."""

from prowbot.dashboard import Pages
from prowbot.web.access import pages as access
from prowbot.web.pages import audit, config, dead_letters, events, help, overview, shadow
from prowbot.web.setup import pages as setup

SITES: tuple[Pages, ...] = (
    overview.pages,
    events.pages,
    dead_letters.pages,
    audit.pages,
    shadow.pages,
    help.pages,
    config.pages,
    access.pages,
    setup.pages,
)
