"""Works out who is asking and what they may see. Where it cannot tell, they see less."""

from aiohttp import web
from sqlalchemy import Connection, select

from prowbot.dashboard import Viewer
from prowbot.db.tables import RepoRow
from prowbot.engine.services import Services
from prowbot.web.access import links  # noqa: F401
from prowbot.web.access.sessions import COOKIE, SessionRow, find_session


async def admit(services: Services, request: web.Request) -> Viewer:
    def load(connection: Connection) -> tuple[SessionRow | None, dict[str, bool]]:
        session = find_session(connection, request.cookies.get(COOKIE, ""), services.clock.now())
        return session, {row.name: row.private for row in connection.execute(select(RepoRow.name, RepoRow.private))}

    session, repos = await services.database.read(load)
    public = frozenset(name for name, private in repos.items() if not private)
    if not session:
        return Viewer(repos=public)
    if session.login is None:
        return Viewer(is_operator=True, is_admin=True, csrf=session.csrf, repos=frozenset(repos))
    return Viewer(login=session.login, csrf=session.csrf, repos=public)
