"""Keeps links to our pages working after their repository has been renamed or transferred."""

from prowbot.dashboard import PageRequest
from prowbot.dashboard.pages import Route
from prowbot.dashboard.request import REPO
from prowbot.engine.repos.table import renames


async def present_address(route: Route, request: PageRequest) -> str | None:
    """Return the page's address under today's name, if it was asked for under a former one."""
    url = request.http.rel_url
    if REPO in route.path and (new := await _present_name(request, "{org}/{name}".format_map(request.http.match_info))):
        before = route.path.partition(REPO)[0]
        _, _, *after = url.raw_path.removeprefix(before).split("/")
        return str(url.with_path("/".join([before + new, *after]), encoded=True).with_query(url.query))
    if new := await _present_name(request, url.query.get("repo", "")):
        return str(url.update_query(repo=new))
    return None


async def _present_name(request: PageRequest, name: str) -> str | None:
    """Only someone who may see the repository learns its new name."""
    if "/" not in name or name in request.viewer.repos:
        return None
    new = (await request.query(renames)).get(name.lower())
    return new if new and request.may_see(new) else None
