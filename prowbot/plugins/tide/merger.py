"""Sends a merge to GitHub, once. Whatever is in doubt goes back through the gate rather than out again."""

from datetime import timedelta

from prowbot.engine.errands import Tell, Tidings, Workshop
from prowbot.model.errors import Refused
from prowbot.model.items import ItemRef
from prowbot.plugins.merging.settings import CONTEXT
from prowbot.plugins.tide.errands import MergePull
from prowbot.plugins.tide.status import IN_POOL

FRESH_FOR = timedelta(seconds=10)

_RACES = ("base branch was modified", "merge already in progress")


async def merge_pull(shop: Workshop, errand: MergePull) -> Tidings:
    if shop.task.claims > 1 or shop.now - errand.decided_at > FRESH_FOR:
        yield await _as_it_turned_out(shop, errand)
        return
    writer = shop.writer(errand.ref.repo)
    try:
        if errand.status_url:
            await writer.set_status(errand.head_sha, CONTEXT, "success", IN_POOL, errand.status_url)
        commit = await writer.merge(errand.ref.number, errand.head_sha, errand.method, errand.title, errand.message)
    except Refused as refusal:
        lost_a_race = refusal.status == 409 or any(words in str(refusal).lower() for words in _RACES)
        yield await _as_it_turned_out(shop, errand, None if lost_a_race else str(refusal))
    else:
        yield errand.ended(merge_sha=commit)


async def _as_it_turned_out(shop: Workshop, errand: MergePull, refusal: str | None = None) -> Tell:
    commit = await merged_as(shop, errand.ref, errand.head_sha)
    return errand.ended(merge_sha=commit) if commit else errand.ended(refusal=refusal)


async def merged_as(shop: Workshop, ref: ItemRef, head_sha: str) -> str | None:
    pull = (await shop.reader(ref.repo).items.pull(ref.number)).pull
    return pull.merge_sha if pull and pull.head_sha == head_sha else None
