"""The dashboard's list of security reviews."""

from sqlalchemy import select

from acme_security.tables import Review
from prowbot.api import Access, Nav, PageRequest, Pages, View

pages = Pages(__package__)


@pages.page("/security", Access.ANYONE, Nav("Security", "lock", "Work", order=68))
async def list_reviews(request: PageRequest) -> View:
    query = select(Review).where(request.visible(Review.repo)).order_by(Review.at.desc()).limit(100)
    return View("reviews.html", reviews=await request.rows(query))
