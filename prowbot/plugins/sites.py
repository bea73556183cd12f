"""The pages that features bring to the dashboard."""

from prowbot.plugins.backports.cherrypicker import pages as cherrypicker
from prowbot.plugins.bugs import pages as bugzilla
from prowbot.plugins.review.approve import pages as approve
from prowbot.plugins.terraform import pages as terraform
from prowbot.plugins.triage.lifecycle import pages as lifecycle

SITES = (
    approve.pages,
    cherrypicker.pages,
    bugzilla.pages,
    lifecycle.pages,
    terraform.pages,
)
