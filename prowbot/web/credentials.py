"""Combines the environment's settings with the credentials that set-up has stored in the database."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from aiohttp import web

from prowbot.config.settings import Settings, SettingsError
from prowbot.db.secrets import fill_in_settings, load_secrets
from prowbot.engine.routines import every
from prowbot.engine.runtime import Runtime
from prowbot.github import AppKey, Token

POLL_SECONDS = 5


class Credentials:
    """The settings in force: `given` is from the environment, and `settings` adds the stored credentials."""

    def __init__(self, given: Settings, runtime: Runtime) -> None:
        self.given = given
        self.settings = given
        self._runtime = runtime
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        """Load the stored credentials, and switch to them if they have changed."""
        async with self._refreshing:
            settings = fill_in_settings(self.given, await self._runtime.services.database.read(load_secrets))
            if settings.github_private_key != self.settings.github_private_key:
                self._runtime.services.github.use(identity_in(settings))
            if settings.public_url and settings.public_url != self.settings.public_url:
                self._runtime.services = replace(self._runtime.services, public_url=settings.public_url, is_public=True)
            self.settings = settings

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """Refresh periodically while the block runs, as another replica may store credentials."""
        await self.refresh()
        async with every(POLL_SECONDS, self.refresh):
            yield


def identity_in(settings: Settings) -> Token | AppKey | None:
    try:
        if settings.github_app_id and settings.github_private_key:
            return AppKey(settings.github_app_id, settings.github_private_key.get_secret_value())
        return Token(settings.github_token.get_secret_value()) if settings.github_token else None
    except ValueError as error:
        raise SettingsError(str(error)) from None


CREDENTIALS = web.AppKey("credentials", Credentials)
