"""The pages that features bring to the dashboard."""

from prowbot.plugins.backports.cherrypicker import pages as cherrypicker
from prowbot.plugins.bugs import pages as bugzilla
from prowbot.plugins.jobs.runs import pages as ci
from prowbot.plugins.jobs.trigger import pages as trigger
from prowbot.plugins.merge.blockers import pages as blockers
from prowbot.plugins.merge.tide import pages as tide
from prowbot.plugins.review.approve import pages as approve
from prowbot.plugins.terraform import pages as terraform
from prowbot.plugins.triage.lifecycle import pages as lifecycle

SITES = (
    blockers.pages,
    tide.pages,
    approve.pages,
    ci.pages,
    trigger.pages,
    cherrypicker.pages,
    bugzilla.pages,
    lifecycle.pages,
    terraform.pages,
)
