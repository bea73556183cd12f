"""Keeps answers so that asking again costs no quota. Nothing is ever served without GitHub's word that it stands."""

from dataclasses import dataclass, replace

from cachetools import LRUCache

from prowbot.github.messages import Response

CACHE_BYTES = 32 * 2**20
_ENTRY_OVERHEAD = 600  # the key and Python's own bookkeeping, roughly


@dataclass(frozen=True, slots=True)
class Kept:
    etag: str
    link: str
    body: bytes

    def size(self) -> int:
        return len(self.body) + len(self.link) + _ENTRY_OVERHEAD

    def complete(self, unchanged: Response) -> Response:
        """Give a 304 the body and the Link header that it leaves out."""
        return replace(unchanged, headers={"link": self.link, **unchanged.headers}, body=self.body)


class ETags:
    def __init__(self) -> None:
        self._kept: LRUCache[tuple[str, str], Kept] = LRUCache(CACHE_BYTES, getsizeof=Kept.size)

    def find(self, credential: str, url: str) -> Kept | None:
        return self._kept.get((credential, url))

    def keep(self, credential: str, response: Response) -> None:
        if response.status != 200 or "etag" not in response.headers:
            return

        kept = Kept(response.headers["etag"], response.headers.get("link", ""), response.body)
        if kept.size() <= self._kept.maxsize:
            self._kept[credential, response.request.url] = kept
