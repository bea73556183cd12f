"""What a feature needs to bring its own pages: declarations, the visit, paging and the shared design."""

from prowbot.dashboard.pages import Access, ActionResult, Alert, Nav, Pages, View
from prowbot.dashboard.paging import Listing
from prowbot.dashboard.request import PageRequest, Viewer

__all__ = ["Access", "ActionResult", "Alert", "Listing", "Nav", "PageRequest", "Pages", "View", "Viewer"]
