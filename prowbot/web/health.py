"""`/healthz` says that the process is alive, and `/readyz` that its database answers."""

from aiohttp import web
from sqlalchemy import select

from prowbot.db.database import Database
from prowbot.db.tables import TaskRow
from prowbot.model.errors import Unavailable


async def alive(request: web.Request) -> web.Response:
    return web.Response(text="ok")


async def ready(database: Database, request: web.Request) -> web.Response:
    try:
        await database.read(lambda connection: connection.scalar(select(TaskRow.id).limit(1)))
    except Unavailable:
        raise web.HTTPServiceUnavailable(text="the database is not answering") from None
    return web.Response(text="ok")
