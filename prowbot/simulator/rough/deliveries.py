"""Makes webhooks late, doubled, swapped or lost.

Documented, in `troubleshooting-webhooks.md` of github/docs: a delivery can take minutes, is missing from the hook's
log until then, and can overtake another. A failed one is logged and not tried again. Allowed, since nothing promises
otherwise: one arrives twice under the same GUID, as a redelivery does, or is never sent and never logged.
"""

import random
from datetime import datetime

from prowbot.model.clock import Clock
from prowbot.simulator.github.records import Json
from prowbot.simulator.github.webhooks import Delivery, Webhooks
from prowbot.simulator.rough.chance import Chance, Roughness, seconds_up_to
from prowbot.simulator.rough.journal import Fate, Journal, Sent


class RoughDeliveries:
    def __init__(
        self, webhooks: Webhooks, clock: Clock, roughness: Roughness, chance: Chance, journal: Journal
    ) -> None:
        self.roughness = roughness
        self._webhooks = webhooks
        self._clock = clock
        self._chance = chance
        self._journal = journal
        self._late: dict[Delivery, datetime] = {}
        self._to_be_overtaken: list[Delivery] = []

    def dispatch(self, delivery: Delivery, payload: Json) -> list[Delivery]:
        """Decide what becomes of a new webhook, and return those to send now."""
        now = self._clock.now()
        numbers = self._chance.about_next(_subject(delivery, payload))
        fate = self._draw_fate(numbers)
        sent = Sent(delivery=delivery, fate=fate, emitted=self._journal.mark(), emitted_at=now)
        self._journal.webhooks[delivery.guid] = sent

        if fate in ("late", "doubled", "swapped"):
            self._late[delivery] = now + seconds_up_to(self.roughness.max_delay, numbers)
        if fate == "swapped":
            self._to_be_overtaken.append(delivery)
        if fate == "lost":
            self._webhooks.log(delivery, 0)

        if fate in ("prompt", "doubled"):
            return [delivery, *self._take(self._to_be_overtaken[::-1])]
        return []

    def take_due(self) -> list[Delivery]:
        now = self._clock.now()
        return self._take([each for each in self._by_due_time() if self._late[each] <= now])

    def hurry(self) -> None:
        """Make all that is late due now."""
        self._late = dict.fromkeys(self._by_due_time(), self._clock.now())

    def note_accepted(self, delivery: Delivery) -> None:
        self._journal.note_receipt(delivery.guid, self._clock.now())

    def _draw_fate(self, numbers: random.Random) -> Fate:
        roughness = self.roughness
        chances: dict[Fate, float] = {
            "late": roughness.late,
            "doubled": roughness.doubled,
            "swapped": roughness.swapped,
            "lost": roughness.lost * (1 - roughness.unlogged),
            "unlogged": roughness.lost * roughness.unlogged,
        }
        chances["prompt"] = max(0, 1 - sum(chances.values()))
        return numbers.choices(list(chances), list(chances.values()))[0]

    def _by_due_time(self) -> list[Delivery]:
        return sorted(self._late, key=self._late.__getitem__)

    def _take(self, deliveries: list[Delivery]) -> list[Delivery]:
        for delivery in deliveries:
            del self._late[delivery]
        self._to_be_overtaken = [each for each in self._to_be_overtaken if each in self._late]
        return deliveries


def _subject(delivery: Delivery, payload: Json) -> str:
    """What a webhook is about, without the ids and addresses that differ from run to run."""
    item = payload.get("issue") or payload.get("pull_request") or {}
    parts = (
        delivery.event,
        delivery.action,
        payload.get("repository", {}).get("full_name"),
        item.get("number"),
        payload.get("label", {}).get("name"),
        payload.get("context"),
    )
    return repr(parts)
