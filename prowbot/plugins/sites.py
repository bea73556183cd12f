"""The pages that features bring to the dashboard."""

from prowbot.plugins.approve import pages as approve
from prowbot.plugins.blockers import pages as blockers
from prowbot.plugins.ci import pages as ci

SITES = (
    blockers.site,
    approve.site,
    ci.site,
)
