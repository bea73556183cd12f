"""Looks at one Job again and again, until its run has an ending."""

import asyncio
from contextlib import suppress

from prowbot.model.clock import Clock
from prowbot.model.runs import RunResult, RunState
from prowbot.runners import Output
from prowbot.runners.kubernetes.cluster import Cluster
from prowbot.runners.kubernetes.collector import Collector
from prowbot.runners.kubernetes.endings import ending_of, error, is_waiting, obstacle
from prowbot.runners.kubernetes.objects import Job, Pod
from prowbot.runners.kubernetes.options import KubernetesOptions


class Watch:
    def __init__(self, cluster: Cluster, options: KubernetesOptions, clock: Clock, output: Output) -> None:
        self._cluster = cluster
        self._options = options
        self._clock = clock
        self._collector = Collector(cluster, output)
        self._pod: Pod | None = None  # as last seen
        self._waiting_since = clock.now()

    async def until_ended(self, name: str, abort: asyncio.Event) -> RunResult:
        try:
            while not abort.is_set():
                if ending := await self._look(name):
                    if self._pod:
                        await self._collector.finish(self._pod)
                    return ending
                if self._pod:
                    await self._collector.follow(self._pod)
                with suppress(TimeoutError):
                    await asyncio.wait_for(abort.wait(), self._options.poll_every.total_seconds())
            return RunResult(RunState.ABORTED)
        finally:
            await self._collector.stop()

    async def _look(self, name: str) -> RunResult | None:
        job = await self._cluster.job(name)
        if not job or job.metadata.deletion_timestamp:
            return error("the Job was deleted from the cluster")

        before, pod = self._pod, await self._cluster.pod(job)
        self._pod = pod or before
        if ending := ending_of(job, pod):
            return ending
        if before and not pod:
            return error("the pod was deleted")

        just_scheduled = pod and pod.is_scheduled and not (before and before.is_scheduled)
        if just_scheduled or (pod and not is_waiting(pod)):
            self._waiting_since = self._clock.now()
        return await self._overdue(job, pod)

    async def _overdue(self, job: Job, pod: Pod | None) -> RunResult | None:
        if pod and pod.is_scheduled:
            limit, reason = self._options.pending_timeout, "the pod did not start"
        else:
            limit = self._options.unscheduled_timeout
            reason = "the pod was not scheduled" if pod else "the pod was not created"
        if self._clock.now() - self._waiting_since < limit:
            return None

        cause = (pod and obstacle(pod)) or await self._cluster.last_warning(pod or job)
        return error(f"{reason}: {cause}" if cause else f"{reason} within {limit.total_seconds():g} seconds")
