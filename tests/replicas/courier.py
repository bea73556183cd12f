"""Carries webhooks badly: late, out of order, twice, and to any replica. One that is refused is delivered again."""

import asyncio
import hmac
from collections import Counter

import aiohttp


class Courier:
    def __init__(self, fleet, secret, session, dice):
        self.answers = Counter()
        self.under_way = set()
        self._fleet = fleet
        self._secret = secret.encode()
        self._session = session
        self._dice = dice

    async def carry(self, outgoing):
        """Empties the list again and again, until it is cancelled."""
        async with asyncio.TaskGroup() as trips:
            while True:
                while outgoing:
                    delivery = outgoing.pop(0)
                    for _ in range(2 if self._dice.random() < 0.15 else 1):
                        trip = trips.create_task(self.deliver(delivery, self._dice.choice([0, 0, 0.2, 3])))
                        self.under_way.add(trip)
                        trip.add_done_callback(self.under_way.discard)
                await asyncio.sleep(0.02)

    async def deliver(self, delivery, longest_delay=0):
        await asyncio.sleep(self._dice.uniform(0, longest_delay))
        while True:
            answer = await self._post(delivery, self._dice.choice(self._fleet.replicas).url)
            self.answers[answer] += 1
            if answer in ("queued", "duplicate") or answer.startswith("ignored"):
                return
            await asyncio.sleep(self._dice.uniform(0.2, 1))

    async def _post(self, delivery, url):
        if url is None:
            return "no answer"
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Delivery": delivery.guid,
            "X-Hub-Signature-256": f"sha256={hmac.digest(self._secret, delivery.body, 'sha256').hex()}",
        }
        try:
            async with self._session.post(f"{url}/hook", data=delivery.body, headers=headers) as answer:
                return await answer.text() if answer.status == 200 else str(answer.status)
        except (aiohttp.ClientError, TimeoutError):
            return "no answer"
