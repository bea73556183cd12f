"""Passes what is left of GitHub's budgets between replicas, so that one that sends few requests knows it too."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial

from sqlalchemy import Connection, select

from prowbot.db.statements import lock, upsert
from prowbot.db.tables import CacheRow
from prowbot.engine.services import Services
from prowbot.github import Quota
from prowbot.model.stored import from_json, to_json

_KEY = "budgets"

Quotas = dict[str, Quota]


class SharedBudgets:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._shared: Quotas = {}

    async def exchange(self) -> None:
        """Stores the quotas that we have seen since the last time, and takes over the others."""
        github, database = self._services.github, self._services.database
        ours = github.budgets()
        if news := {name: quota for name, quota in ours.items() if quota != self._shared.get(name)}:
            self._shared = await database.write(partial(_save, news=news, now=self._services.clock.now()))
        else:
            self._shared = await database.read(_load)
        seen_meanwhile = {name: quota for name, quota in github.budgets().items() if quota != ours.get(name)}
        github.set_quotas(self._shared | seen_meanwhile)


def _load(connection: Connection) -> Quotas:
    stored = connection.scalar(select(CacheRow.value).where(CacheRow.key == _KEY))
    return from_json(stored.decode(), Quotas) if stored else {}


def _save(connection: Connection, news: Mapping[str, Quota], now: datetime) -> Quotas:
    lock(connection, [_KEY])
    quotas = {**_load(connection), **news}
    upsert(connection, CacheRow, [{"key": _KEY, "read_at": now, "value": to_json(quotas, Quotas).encode()}])
    return quotas
