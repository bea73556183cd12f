"""What every answer tells the browser not to do, and where a redirect may lead."""

import re

from aiohttp import web

from prowbot.engine.runtime import Runtime

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; form-action 'self' {github}"
)
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]{0,2000}")


async def protect(live: Runtime, request: web.Request, response: web.StreamResponse) -> None:
    if request.path == "/hook":
        return
    is_lasting = request.path.startswith("/static/") and "v" in request.query and response.status < 400
    response.headers.setdefault("Content-Security-Policy", _POLICY.format(github=live.services.github.web_url))
    response.headers["Cache-Control"] = "public, max-age=31536000, immutable" if is_lasting else "no-store"
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "no-referrer"
    response.headers["X-Robots-Tag"] = "noindex"


def local_path(wanted: str | None) -> str:
    """`wanted` if it is a path on this server, and otherwise the front page."""
    return wanted if wanted and _LOCAL_PATH.fullmatch(wanted) else "/"
