"""The page that compares shadow mode with the live bot, and gives prowbot's reason for each difference."""

from functools import partial

from sqlalchemy import Connection

from prowbot.dashboard import Access, Nav, PageRequest, Pages, View
from prowbot.db.tables import ShadowLabelRow
from prowbot.engine.shadow import comparison
from prowbot.engine.shadow.options import is_any_shadowed, is_shadowed, previous_bots
from prowbot.engine.state.item_state import load_state
from prowbot.model.items import Item

MAX_COUNTED = 20_000

pages = Pages(__package__)


@pages.page("/shadow", Access.ANYONE, Nav("Shadow", "eye", "Operate", 85, when=is_any_shadowed))
async def shadow(request: PageRequest) -> View:
    repo, label = request.repo_filter(), request.text("label").lower()
    where = ShadowLabelRow.repo == repo if repo else request.visible(ShadowLabelRow.repo)
    by_label = await request.query(partial(comparison.load_tallies, where=where, now=request.now, most=MAX_COUNTED))
    disputed = comparison.select_disagreements(where & (ShadowLabelRow.label == label) if label else where, request.now)
    page = await request.listing(disputed, lambda row: row)

    def explain(connection: Connection) -> list[comparison.Disagreement]:
        return [comparison.explain_disagreement(connection, row) for row in page.rows]

    return View(
        "shadow.html",
        overall=comparison.total(by_label),
        by_label=by_label,
        found=await request.query(explain),
        page=page,
        most=MAX_COUNTED,
        grace=comparison.GRACE.seconds // 60,
        uncounted=comparison.UNCOUNTED,
        is_on=is_any_shadowed(request.config),
        knows_live_bot=bool(previous_bots(request.config)),
        web_url=request.services.github.web_url,
    )


@pages.panel(order=5)
async def shadow_panel(request: PageRequest, item: Item) -> View | None:
    state = await request.query(partial(load_state, ref=item.ref))
    real, is_on = state and state.real_labels, is_shadowed(request.config, item.ref.repo)
    if not (real or is_on):
        return None
    return View("shadowed.html", item=item, is_on=is_on, real=sorted(real.names if real else item.labels))
