"""Links from bugs to pull requests: `see_also` in stock Bugzilla, and ExternalBugs in Red Hat's."""

import re
from dataclasses import dataclass

from yarl import URL

from prowbot.model.errors import Refused
from prowbot.model.items import ItemRef
from prowbot.trackers.bugzilla.rest import Rest, WholeBug
from prowbot.trackers.bugzilla.transport import Code, Declined, Json, Transport

GITHUB_COM = "https://github.com"

_PULL = re.compile(r"(\w[\w.-]*/(?!\.\.?/)[\w.-]+)/pull/([1-9]\d{0,9})(?:/files)?/?", re.ASCII)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def github_address(api_url: str) -> str:
    """Where people see the GitHub that has this API. Loopback is no address to link to, and stands for github.com."""
    url = URL(api_url)
    host = url.host or ""
    if host in _LOOPBACK:
        return GITHUB_COM
    if url.path.endswith("/api/v3"):
        return api_url.removesuffix("/api/v3")
    return str(url.origin().with_host(host.removeprefix("api.")))


@dataclass(frozen=True, slots=True)
class _Link:
    """`site` and `path` are as Bugzilla spells them, since only that spelling removes the link."""

    pull: ItemRef
    site: str
    path: str

    def leads_to(self, pull: ItemRef) -> bool:
        return str(self.pull).lower() == str(pull).lower()


class Links:
    def __init__(self, transport: Transport, github_url: str, tracker_id: int | None) -> None:
        self._transport = transport
        self._rest = Rest(transport)
        self._site = github_url.rstrip("/") + "/"
        self._tracker_id = tracker_id

    def pulls(self, bug: WholeBug) -> tuple[ItemRef, ...]:
        return tuple({str(link.pull).lower(): link.pull for link in self._read(bug)}.values())

    async def add(self, bug: WholeBug, pull: ItemRef) -> None:
        if any(link.leads_to(pull) for link in self._read(bug)):
            return

        path = f"{pull.repo}/pull/{pull.number}"
        if bug.is_red_hat:
            tracker: Json = {"ext_type_id": self._tracker_id} if self._tracker_id else {"ext_type_url": self._site}
            external = tracker | {"ext_bz_bug_id": path}
            await self._call("add_external_bug", bug, {"external_bugs": [external]}, already_so=Code.DATABASE)
        else:
            await self._add_to_see_also(bug, path)

    async def remove(self, bug: WholeBug, pull: ItemRef) -> None:
        for link in self._read(bug):
            if not link.leads_to(pull):
                continue
            if bug.is_red_hat:
                external = {"ext_type_url": link.site, "ext_bz_bug_id": link.path}
                await self._call("remove_external_bug", bug, external, already_so=Code.NO_SUCH_LINK)
            else:
                await self._rest.update(bug.id, {"see_also": {"remove": [link.site + link.path]}})

    async def _add_to_see_also(self, bug: WholeBug, path: str) -> None:
        try:
            await self._rest.update(bug.id, {"see_also": {"add": [self._site + path]}})
        except Declined as refusal:
            if self._site == f"{GITHUB_COM}/" or refusal.code != Code.BAD_LINK:
                raise
            # Bugzilla/BugUrl/GitHub.pm in Bugzilla's source
            cause = "stock Bugzilla links only to github.com, so the bug will not wait for this pull request to merge"
            raise Refused(cause, refusal.status) from None

    async def _call(self, method: str, bug: WholeBug, parameters: Json, already_so: Code) -> None:
        try:
            await self._transport.call(f"ExternalBugs.{method}", {"bug_ids": [bug.id]} | parameters)
        except Declined as refusal:
            if refusal.code != already_so:
                raise

    def _read(self, bug: WholeBug) -> list[_Link]:
        if bug.is_red_hat:
            addresses = [
                (external.type.url, str(external.ext_bz_bug_id))
                for external in bug.external_bugs
                if external.bug_id == bug.id
                and external.type
                and external.type.url
                and (external.type.url == self._site or (self._tracker_id and external.type.id == self._tracker_id))
            ]
        else:
            addresses = [(self._site, url[len(self._site) :]) for url in bug.see_also if url.startswith(self._site)]

        return [
            _Link(ItemRef(match[1], int(match[2])), site, path)
            for site, path in addresses
            if (match := _PULL.fullmatch(path))
        ]
