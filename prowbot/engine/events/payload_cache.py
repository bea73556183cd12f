"""The newest deliveries as they were decoded on receipt, so that deciding need not load and decode them again."""

from cachetools import FIFOCache

from prowbot.github.webhooks import Payload

MEMORY_BYTES = 512 << 10  # measured as received


class PayloadCache:
    """Only for deliveries that are stored: another replica may be the one to decide them."""

    def __init__(self) -> None:
        self._held: FIFOCache[str, tuple[str, Payload, int]] = FIFOCache(MEMORY_BYTES, getsizeof=lambda each: each[2])

    def hold(self, delivery: str, event: str, payload: Payload, size: int) -> None:
        if size <= MEMORY_BYTES:
            self._held[delivery] = event, payload, size

    def take(self, delivery: str) -> tuple[str, Payload] | None:
        held = self._held.pop(delivery, None)
        return held[:2] if held else None
