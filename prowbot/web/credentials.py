"""The settings in force: the environment's, and for what it leaves out, the credentials that set-up has stored."""

from aiohttp import web

from prowbot.config.settings import Settings


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings


CREDENTIALS = web.AppKey("credentials", Credentials)
