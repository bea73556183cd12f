"""The pages that features bring to the dashboard."""

from prowbot.plugins.review.approve import pages as approve
from prowbot.plugins.terraform import pages as terraform

SITES = (
    approve.pages,
    terraform.pages,
)
