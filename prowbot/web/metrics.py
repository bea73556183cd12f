"""Prometheus metrics. They name no repository and no person."""

import contextlib
from collections.abc import Sequence

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, generate_latest
from sqlalchemy import Connection, func, select

from prowbot.db.tables import DeadLetterRow, TaskRow
from prowbot.engine.live import Live
from prowbot.engine.work import FORWARDS
from prowbot.model.errors import Unavailable


class Metrics:
    def __init__(self, live: Live, pools: Sequence[str]) -> None:
        self._live = live
        self._pools = pools
        self._registry = registry = CollectorRegistry()
        self.webhooks = Counter("prowbot_webhooks", "Webhooks answered", ["status"], registry=registry)
        self._tasks = Gauge("prowbot_tasks", "Tasks waiting or running", ["pool"], registry=registry)
        self._age = Gauge("prowbot_oldest_task_seconds", "Age of the oldest task", ["pool"], registry=registry)
        self._dead = Gauge("prowbot_dead_letters", "Tasks that were given up", registry=registry)
        self._unforwarded = Gauge(
            "prowbot_forwards_given_up", "Dead letters that were meant for external plugins", registry=registry
        )
        errors = Gauge("prowbot_config_errors", "Errors that kept the last reload from counting", registry=registry)
        errors.set_function(lambda: len(live.last_reload.errors))
        since = Gauge("prowbot_config_timestamp_seconds", "When the config in force was loaded", registry=registry)
        since.set_function(lambda: live.in_force_since.timestamp())
        self._budget = Gauge(
            "prowbot_github_requests_left", "What is left of GitHub's hourly budget", ["credential"], registry=registry
        )

    async def get(self, request: web.Request) -> web.Response:
        services = self._live.services
        with contextlib.suppress(Unavailable):  # /readyz reports that, and the other figures still hold
            await services.database.read(self._measure_queue)
        for credential, quota in services.github.budgets().items():
            self._budget.labels(credential).set(quota.remaining)
        return web.Response(body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def _measure_queue(self, connection: Connection) -> None:
        now = self._live.services.clock.now()
        for pool in self._pools:
            query = select(func.count(), func.min(TaskRow.created_at)).where(TaskRow.pool == pool)
            count, oldest = connection.execute(query).one()
            self._tasks.labels(pool).set(count)
            self._age.labels(pool).set((now - oldest).total_seconds() if oldest else 0)
        self._dead.set(connection.execute(select(func.count()).select_from(DeadLetterRow)).scalar_one())
        self._unforwarded.set(connection.scalar(select(func.count()).where(DeadLetterRow.pool == FORWARDS)) or 0)
