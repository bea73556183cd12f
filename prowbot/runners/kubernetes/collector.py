"""Copies a pod's logs and artifacts into the run's output, once its secrets are masked."""

import asyncio
from contextlib import suppress

from prowbot.runners import Output
from prowbot.runners.errors import CannotRun
from prowbot.runners.kubernetes.artifacts import SIDECAR, keep_artifacts
from prowbot.runners.kubernetes.bookmark import Bookmark
from prowbot.runners.kubernetes.checkout import CHECKOUT
from prowbot.runners.kubernetes.cluster import Cluster
from prowbot.runners.kubernetes.errors import NoAnswer
from prowbot.runners.kubernetes.objects import Pod
from prowbot.runners.kubernetes.secrets import hide_secrets

_CHUNK_BYTES = 2**16


async def note(output: Output, text: str) -> None:
    await output.log(f"\n[prowbot] {text}\n".encode())


class Collector:
    """Containers come one after another: interleaved, a secret could be cut in two and escape its mask."""

    def __init__(self, cluster: Cluster, output: Output) -> None:
        self._cluster = cluster
        self._output = output
        self._may_show: bool | None = None
        self._bookmarks: dict[str, Bookmark] = {}
        self._complete: set[str] = set()
        self._following: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()

    async def follow(self, pod: Pod) -> None:
        """Streams in the background. Called at each look, it takes up a stream that has ended or broken."""
        if self._following:
            if not self._following.done():
                return
            self._following.result()
        if await self._masked(pod):
            self._following = asyncio.create_task(self._stream(pod))

    async def stop(self) -> None:
        following, self._following = self._following, None
        if following:
            async with self._writing:
                following.cancel()
            await asyncio.wait([following])
            if not following.cancelled():
                following.result()

    async def finish(self, pod: Pod) -> None:
        """Fetches what is left. A node that has gone costs the log, never the result."""
        await self.stop()
        if not await self._masked(pod):
            return
        for name in self._unread(pod):
            try:
                await self._copy(pod, name, follow=False)
            except (CannotRun, NoAnswer) as problem:
                await self._cluster.check_is_up()
                await note(self._output, f"The log of container {name} may be incomplete: {problem}")
            if (end := pod.state(name).terminated) and end.exit_code and end.message:
                await note(self._output, end.cause)
        if pod.state(SIDECAR).terminated:
            await self._artifacts(pod)

    async def _masked(self, pod: Pod) -> bool:
        # Until a container starts, a Secret may yet be created or changed.
        if self._may_show is None and any(_has_started(pod, name) for name in pod.steps):
            try:
                await hide_secrets(self._cluster, pod, self._output)
                self._may_show = True
            except CannotRun as problem:
                self._may_show = False
                await note(self._output, f"The log and artifacts are withheld, as a Secret cannot be masked: {problem}")
        return bool(self._may_show)

    def _unread(self, pod: Pod) -> list[str]:
        checkout = pod.state(CHECKOUT).terminated
        show_checkout = checkout.exit_code != 0 if checkout else pod.status.phase == "Failed"
        hidden = {SIDECAR} if show_checkout else {SIDECAR, CHECKOUT}
        names = [name for name in pod.steps + pod.sidecars if name not in hidden | self._complete]
        return [name for name in names if _has_started(pod, name)]

    async def _stream(self, pod: Pod) -> None:
        with suppress(CannotRun, NoAnswer):
            for name in self._unread(pod):
                if name in pod.sidecars:
                    return  # it never ends, and would hold up the others
                await self._copy(pod, name, follow=True)
                if name not in self._complete:
                    return

    async def _copy(self, pod: Pod, name: str, *, follow: bool) -> None:
        if name not in self._bookmarks:
            async with self._writing:
                self._bookmarks[name] = Bookmark()
                if name == CHECKOUT or len({*pod.steps, *pod.sidecars} - {CHECKOUT, SIDECAR}) > 1:
                    await note(self._output, f"Container {name}:")

        bookmark = self._bookmarks[name]
        async with self._cluster.log(pod, name, follow=str(follow).lower(), **bookmark.reopen()) as stream:
            async for chunk in stream.iter_chunked(_CHUNK_BYTES):
                async with self._writing:
                    await self._output.log(bookmark.take(chunk))
        if pod.state(name).terminated:
            self._complete.add(name)

    async def _artifacts(self, pod: Pod) -> None:
        try:
            async with self._cluster.log(pod, SIDECAR) as stream:
                problems = await keep_artifacts(stream.iter_chunked(_CHUNK_BYTES), self._output)
        except (CannotRun, NoAnswer) as problem:
            await self._cluster.check_is_up()
            problems = [f"The artifacts could not be fetched: {problem}"]
        for each in problems:
            await note(self._output, each)


def _has_started(pod: Pod, container: str) -> bool:
    state = pod.state(container)
    return bool(state.running or state.terminated)
