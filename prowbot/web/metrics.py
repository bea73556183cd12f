"""Prometheus metrics. They name no repository and no person."""

import contextlib
from collections.abc import Sequence

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, generate_latest
from sqlalchemy import Connection, func, select

from prowbot.db.tables import DeadLetterRow, TaskRow
from prowbot.engine.services import Services
from prowbot.model.errors import Unavailable


class Metrics:
    def __init__(self, services: Services, pools: Sequence[str]) -> None:
        self._services = services
        self._pools = pools
        self._registry = registry = CollectorRegistry()
        self.webhooks = Counter("prowbot_webhooks", "Webhooks answered", ["status"], registry=registry)
        self._tasks = Gauge("prowbot_tasks", "Tasks waiting or running", ["pool"], registry=registry)
        self._age = Gauge("prowbot_oldest_task_seconds", "Age of the oldest task", ["pool"], registry=registry)
        self._dead = Gauge("prowbot_dead_letters", "Tasks that were given up", registry=registry)
        self._budget = Gauge(
            "prowbot_github_requests_left", "What is left of GitHub's hourly budget", ["credential"], registry=registry
        )

    async def get(self, request: web.Request) -> web.Response:
        with contextlib.suppress(Unavailable):  # /readyz reports that, and the other figures still hold
            await self._services.database.read(self._measure_queue)
        for credential, quota in self._services.github.budgets().items():
            self._budget.labels(credential).set(quota.remaining)
        return web.Response(body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def _measure_queue(self, connection: Connection) -> None:
        now = self._services.clock.now()
        for pool in self._pools:
            query = select(func.count(), func.min(TaskRow.created_at)).where(TaskRow.pool == pool)
            count, oldest = connection.execute(query).one()
            self._tasks.labels(pool).set(count)
            self._age.labels(pool).set((now - oldest).total_seconds() if oldest else 0)
        self._dead.set(connection.execute(select(func.count()).select_from(DeadLetterRow)).scalar_one())
