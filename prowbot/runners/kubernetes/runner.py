"""The runner: picks the cluster, creates or finds the run's Job, and removes it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import aiohttp

from prowbot.model.clock import Clock
from prowbot.model.runs import RunResult, RunSpec, RunState
from prowbot.runners import BeforeStart, Output
from prowbot.runners.errors import CannotRun
from prowbot.runners.kubernetes.cluster import Cluster
from prowbot.runners.kubernetes.collector import note
from prowbot.runners.kubernetes.credentials import Login
from prowbot.runners.kubernetes.endings import error
from prowbot.runners.kubernetes.manifest import job_manifest
from prowbot.runners.kubernetes.options import KubernetesOptions
from prowbot.runners.kubernetes.watch import Watch

MAX_REASON = 140


class KubernetesRunner:
    """Whoever hands out the runs keeps to `max_parallel`."""

    def __init__(self, options: KubernetesOptions, clock: Clock, git_url: Callable[[str], str]) -> None:
        self._options = options
        self._clock = clock
        self._git_url = git_url
        self._logins = {name: Login(options.kubeconfig, context) for name, context in options.clusters.items()}

    async def run(
        self, spec: RunSpec, output: Output, abort: asyncio.Event, before_start: BeforeStart = None
    ) -> RunResult:
        try:
            ending = await self._run(spec, output, abort, before_start)
        except CannotRun as refusal:
            ending = error(str(refusal))

        if ending.reason:
            await note(output, ending.reason)
        line = " ".join(ending.reason.split())
        return RunResult(ending.state, line if len(line) <= MAX_REASON else line[: MAX_REASON - 1] + "…")

    async def release(self, spec: RunSpec) -> None:
        # A refusal means that there never was a Job, or that it is left to its time to live.
        with suppress(CannotRun):
            async with self._cluster(spec) as cluster:
                await cluster.delete(spec.id)

    async def _run(self, spec: RunSpec, output: Output, abort: asyncio.Event, before_start: BeforeStart) -> RunResult:
        async with self._cluster(spec) as cluster:
            if not await cluster.job(spec.id) and not abort.is_set():
                manifest = job_manifest(spec, self._options, self._git_url)
                if before_start:
                    await before_start()
                await cluster.create(manifest)
            ending = await Watch(cluster, self._options, self._clock, output).until_ended(spec.id, abort)
            if ending.state is RunState.ABORTED:
                await cluster.delete(spec.id)
            return ending

    @asynccontextmanager
    async def _cluster(self, spec: RunSpec) -> AsyncIterator[Cluster]:
        if spec.agent != "kubernetes":
            raise CannotRun(f"there is no runner for the agent {spec.agent}")
        if spec.cluster not in self._logins:
            raise CannotRun(f"the cluster {spec.cluster} is not among the Kubernetes runner's `clusters`")
        async with aiohttp.ClientSession() as session:
            yield Cluster(session, self._logins[spec.cluster], self._options.namespace)
