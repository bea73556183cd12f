"""Sends a merge to GitHub, once. Whatever is in doubt goes back through the gate rather than out again."""

from contextlib import suppress
from datetime import timedelta

from prowbot.engine.tasks.task import Tell, Tidings, Workshop
from prowbot.model.errors import LostRace, Refused, StatusLimit
from prowbot.model.items import ItemRef
from prowbot.plugins.merge.merging.settings import CONTEXT
from prowbot.plugins.merge.tide.errands import MergePull
from prowbot.plugins.merge.tide.status import IN_POOL

FRESH_FOR = timedelta(seconds=10)


async def merge_pull(shop: Workshop, errand: MergePull) -> Tidings:
    if shop.task.claims > 1 or shop.now - errand.decided_at > FRESH_FOR:
        yield await _as_it_turned_out(shop, errand)
        return
    writer = shop.writer(errand.ref.repo)
    try:
        if errand.status_url:
            with suppress(StatusLimit):  # GitHub itself refuses the merge if the status that is stuck matters
                await writer.set_status(errand.head_sha, CONTEXT, "success", IN_POOL, errand.status_url)
        commit = await writer.merge(errand.ref.number, errand.head_sha, errand.method, errand.title, errand.message)
    except Refused as refusal:
        yield await _as_it_turned_out(shop, errand, None if isinstance(refusal, LostRace) else str(refusal))
    else:
        yield errand.ended(merge_sha=commit)


async def _as_it_turned_out(shop: Workshop, errand: MergePull, refusal: str | None = None) -> Tell:
    commit = await merged_as(shop, errand.ref, errand.head_sha)
    return errand.ended(merge_sha=commit) if commit else errand.ended(refusal=refusal)


async def merged_as(shop: Workshop, ref: ItemRef, head_sha: str) -> str | None:
    reader = shop.reader(ref.repo)
    item = await reader.items.pull(ref.number)
    return await reader.commits.merged_as(item) if item.pull and item.pull.head_sha == head_sha else None
