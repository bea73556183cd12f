"""The routes of Bugzilla's REST API that we use."""

from collections.abc import Iterable

from prowbot.trackers.bugzilla.payloads import (
    BugPayload,
    Comment,
    Created,
    Matches,
    OneBug,
    Threads,
    Updated,
    WholeBug,
)
from prowbot.trackers.bugzilla.transport import Json, Transport

BATCH = 100


class Rest:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def bug(self, bug: int) -> WholeBug:
        # Either flavour ignores the names of fields that it lacks.
        answer = await self._transport.get(OneBug, f"bug/{bug}", include_fields=",".join(WholeBug.model_fields))
        return answer.bugs[0]

    async def bugs(self, bugs: Iterable[int]) -> dict[int, BugPayload]:
        """Those that exist and that we may see."""
        found: dict[int, BugPayload] = {}
        waiting = sorted(set(bugs))
        while waiting:
            batch, waiting = waiting[:BATCH], waiting[BATCH:]
            matches = await self.search(id=",".join(map(str, batch)))
            page = {bug.id: bug for bug in matches.bugs if bug.id in batch}
            found |= page

            # Red Hat's gives 20 results at most to a caller without a key.
            if page and matches.total_matches > len(matches.bugs):
                waiting = [bug for bug in batch if bug not in page] + waiting
        return found

    async def search(self, **terms: str) -> Matches:
        fields = ",".join(BugPayload.model_fields)
        return await self._transport.get(Matches, "bug", include_fields=fields, limit=str(BATCH), **terms)

    async def comments(self, bug: int) -> list[Comment]:
        """Oldest first, so the description leads, unless it is hidden from us."""
        answer = await self._transport.get(Threads, f"bug/{bug}/comment")
        return next(iter(answer.bugs.values())).comments

    async def create(self, fields: Json) -> int:
        return (await self._transport.write(Created, "POST", "bug", fields)).id

    async def update(self, bug: int, changes: Json) -> None:
        await self._transport.write(Updated, "PUT", f"bug/{bug}", changes)
