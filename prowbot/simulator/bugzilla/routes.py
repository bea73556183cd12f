"""The REST routes and the ExternalBugs methods that the stand-in Bugzilla answers."""

from collections.abc import Callable
from dataclasses import dataclass

from prowbot.simulator.bugzilla import writes
from prowbot.simulator.bugzilla.records import Bug, BugzillaError, Json, Link
from prowbot.simulator.bugzilla.shapes import GITHUB_TRACKER_ID, bug_shape, comment_shape
from prowbot.simulator.bugzilla.store import Store

RPC = "/jsonrpc.cgi"


@dataclass(frozen=True)
class Request:
    store: Store
    signed_in: bool
    bug_id: str
    query: dict[str, str]
    body: Json

    @property
    def bug(self) -> Bug:
        return self.store.find(self.bug_id, self.signed_in)

    def show(self, bug: Bug) -> Json:
        include = set(self.query.get("include_fields", "").split(",")) - {""}
        return bug_shape(bug, include, self.store.is_red_hat, self.signed_in)


def _search(request: Request) -> Json:
    store, query = request.store, request.query
    ids = set(query["id"].split(",")) if "id" in query else None
    matches = [
        bug
        for bug in store.bugs.values()
        if (ids is None or str(bug.id) in ids)
        and store.is_visible(bug, request.signed_in)
        and query.get("product", bug.product) == bug.product
        and query.get("summary", "").lower() in bug.summary.lower()
    ]
    if query.get("order") == "bug_id DESC":
        matches.reverse()

    if not store.is_red_hat:
        return {"bugs": [request.show(bug) for bug in matches[: int(query.get("limit", 0)) or None]]}

    most = 1000 if request.signed_in else 20
    limit = min(int(query.get("limit", 20)) or most, most)
    return {"bugs": [request.show(bug) for bug in matches[:limit]], "limit": limit, "total_matches": len(matches)}


def _read(request: Request) -> Json:
    return {"bugs": [request.show(request.bug)], "faults": []}


def _comments(request: Request) -> Json:
    bug = request.bug
    comments = [
        comment_shape(bug, count, comment)
        for count, comment in enumerate(bug.comments)
        if not comment.is_private or (request.signed_in and request.store.is_insider)
    ]
    return {"bugs": {str(bug.id): {"comments": comments}}, "comments": {}}


def _create(request: Request) -> Json:
    return {"id": writes.create(request.store, request.body).id}


def _update(request: Request) -> Json:
    writes.update(request.store, request.bug, request.body)
    return {"bugs": [{"id": request.bug.id}]}


def _call(request: Request) -> Json:
    method, (parameters,) = request.body["method"], request.body["params"]
    if not request.store.is_red_hat or method not in _METHODS:
        raise BugzillaError(-32601, f"The requested method '{method}' was not found.")

    _METHODS[method](request.store.find(parameters["bug_ids"][0], request.signed_in), parameters)
    return {"id": request.body["id"], "result": {}, "error": None}


def _add_external_bug(bug: Bug, parameters: Json) -> None:
    links = [_link(external) for external in parameters["external_bugs"]]
    if any(link in bug.addresses for link in links):
        raise BugzillaError(100500, "duplicate key value violates unique constraint")
    bug.addresses += links


def _remove_external_bug(bug: Bug, parameters: Json) -> None:
    if _link(parameters) not in bug.addresses:
        raise BugzillaError(1006, "No external tracker bugs were found that matched your criteria.")
    bug.addresses.remove(_link(parameters))


def _link(external: Json) -> Link:
    if "ext_type_id" not in external:
        return Link(external["ext_type_url"], external["ext_bz_bug_id"])
    if external["ext_type_id"] != GITHUB_TRACKER_ID:
        raise BugzillaError(51, "There is no such external tracker.")
    return Link.of(external["ext_bz_bug_id"])


_METHODS = {
    "ExternalBugs.add_external_bug": _add_external_bug,
    "ExternalBugs.remove_external_bug": _remove_external_bug,
}

ROUTES: dict[tuple[str, str], Callable[[Request], Json]] = {
    ("GET", "/rest/bug"): _search,
    ("GET", "/rest/bug/{id}"): _read,
    ("GET", "/rest/bug/{id}/comment"): _comments,
    ("POST", "/rest/bug"): _create,
    ("PUT", "/rest/bug/{id}"): _update,
    ("POST", RPC): _call,
}
