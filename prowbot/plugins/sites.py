"""The pages that features bring to the dashboard."""

from prowbot.plugins.approve import pages as approve
from prowbot.plugins.blockers import pages as blockers
from prowbot.plugins.bugzilla import pages as bugzilla
from prowbot.plugins.cherrypicker import pages as cherrypicker
from prowbot.plugins.ci import pages as ci
from prowbot.plugins.lifecycle import pages as lifecycle
from prowbot.plugins.terraform import pages as terraform
from prowbot.plugins.tide import pages as tide
from prowbot.plugins.trigger import pages as trigger

SITES = (
    blockers.site,
    tide.site,
    approve.site,
    ci.site,
    trigger.site,
    cherrypicker.site,
    bugzilla.site,
    lifecycle.site,
    terraform.site,
)
