"""On a pull request's page: its files, with who has approved each and who can."""

from functools import partial

from prowbot.api import Item, PageRequest, Pages, View
from prowbot.db.records import load_records
from prowbot.plugins.review.approve.tree import tree_of
from prowbot.plugins.review.approve.verdict import KeptVerdict

pages = Pages(__package__)


@pages.panel(order=20)
async def files(request: PageRequest, item: Item) -> View | None:
    for kept in await request.query(partial(load_records, model=KeptVerdict, ref=item.ref)):
        verdict = kept.verdict
        return View("files.html", verdict=verdict, merged_at=kept.merged_at, tree=tree_of(verdict.coverage))
    return None
