"""What shadow mode has found: agreement with the live bot, and our reason wherever we differ."""

from functools import partial

from sqlalchemy import Connection

from prowbot.dashboard import Access, Nav, Site, View, Visit
from prowbot.db.tables import ShadowLabelRow
from prowbot.engine.shadow import agreement
from prowbot.engine.shadow.options import is_any_shadowed, is_shadowed, previous_bots
from prowbot.engine.state.item_state import load_belief
from prowbot.model.items import Item

MAX_COUNTED = 20_000

site = Site(__package__)


@site.page("/shadow", Access.ANYONE, Nav("Shadow", "eye", "Operate", 85, when=is_any_shadowed))
async def shadow(visit: Visit) -> View:
    repo, label = visit.repo_filter(), visit.text("label").lower()
    where = ShadowLabelRow.repo == repo if repo else visit.visible(ShadowLabelRow.repo)
    by_label = await visit.query(partial(agreement.tallies, where=where, now=visit.now, most=MAX_COUNTED))
    disputed = agreement.disputed(where & (ShadowLabelRow.label == label) if label else where, visit.now)
    page = await visit.listing(disputed, lambda row: row)

    def explain(connection: Connection) -> list[agreement.Disagreement]:
        return [agreement.explained(connection, row) for row in page.rows]

    return View(
        "shadow.html",
        overall=agreement.total(by_label),
        by_label=by_label,
        found=await visit.query(explain),
        page=page,
        most=MAX_COUNTED,
        grace=agreement.GRACE.seconds // 60,
        uncounted=agreement.UNCOUNTED,
        is_on=is_any_shadowed(visit.config),
        knows_live_bot=bool(previous_bots(visit.config)),
        web_url=visit.services.github.web_url,
    )


@site.panel(order=5)
async def notice(visit: Visit, item: Item) -> View | None:
    belief = await visit.query(partial(load_belief, ref=item.ref))
    real, is_on = belief and belief.real_labels, is_shadowed(visit.config, item.ref.repo)
    if not (real or is_on):
        return None
    return View("shadowed.html", item=item, is_on=is_on, real=sorted(real.names if real else item.labels))
