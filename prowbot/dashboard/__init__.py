"""What a feature needs to bring its own pages: declarations, the visit, paging and the shared design."""

from prowbot.dashboard.paging import Listing
from prowbot.dashboard.site import Access, Concern, Done, Nav, Site, View
from prowbot.dashboard.visit import Viewer, Visit

__all__ = ["Access", "Concern", "Done", "Listing", "Nav", "Site", "View", "Viewer", "Visit"]
