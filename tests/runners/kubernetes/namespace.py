"""One test's namespace, where the test plays the Job controller, the scheduler and the kubelet."""

import asyncio
import json
from collections import defaultdict

from aiohttp import web

# All that the runner may do. The manual gives the same rules.
RULES = [
    {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "get", "delete"]},
    {"apiGroups": [""], "resources": ["pods", "events"], "verbs": ["list"]},
    {"apiGroups": [""], "resources": ["pods/log", "secrets"], "verbs": ["get"]},
]

RUNNING = {"running": {}}


def exited(code, reason="", message=""):
    return {"terminated": {"exitCode": code, "reason": reason, "message": message}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


async def eventually(attempt):
    async with asyncio.timeout(60):
        while not (result := await attempt()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return result


class Kubelet:
    """A stand-in for the log route, which the API server calls. It ends streams early, as a proxy may."""

    def __init__(self):
        self.lines = defaultdict(list)
        self.is_broken = False
        self.keeps_streams_open = False
        self.app = web.Application()
        self.app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._log)

    def print(self, container, text, second=0):
        self.lines[container] += [(f"2030-01-07T09:00:{second:02}", line) for line in text.splitlines(keepends=True)]

    async def _log(self, request):
        if self.is_broken:
            raise web.HTTPInternalServerError
        since = request.query.get("sinceTime", "")[:19]
        form = "{0}.000000001Z {1}" if request.query.get("timestamps") else "{1}"
        lines = self.lines[request.match_info["container"]]
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write("".join(form.format(at, line) for at, line in lines if at >= since).encode())
        if self.keeps_streams_open and request.query.get("follow"):
            await asyncio.Event().wait()
        return response


class Namespace:
    def __init__(self, admin, name):
        self.name = name
        self.core = f"/api/v1/namespaces/{name}"
        self.jobs = f"/apis/batch/v1/namespaces/{name}/jobs"
        self.rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{name}"
        self._admin = admin

    async def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = body and json.dumps(body)
        async with self._admin.request(method, path, data=data, headers={"Content-Type": kind}) as response:
            assert response.ok, await response.text()
            return await response.json()

    async def create(self, path, name, **fields):
        return await self.call("POST", path, {"metadata": {"name": name}, **fields})

    async def set_up(self, kubelet_port):
        await eventually(self._is_ready)
        await self.create("/api/v1/namespaces", self.name)
        await self.create(f"{self.rbac}/roles", "bot", rules=RULES)
        await self.create(
            f"{self.rbac}/rolebindings",
            "bot",
            roleRef={"kind": "Role", "name": "bot"},
            subjects=[{"kind": "User", "name": "bot"}],
        )
        node = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        }
        await self.create("/api/v1/nodes", self.name, status=node)
        await eventually(self._bot_has_its_role)

    async def all_jobs(self):
        return (await self.call("GET", self.jobs))["items"]

    async def job(self):
        (job,) = await eventually(self.all_jobs)
        return job

    async def create_pod(self, *, scheduled=True):
        template = (await self.job())["spec"]["template"]
        pod = {
            "metadata": template["metadata"] | {"name": "pod"},
            "spec": template["spec"] | ({"nodeName": self.name} if scheduled else {}),
        }
        await self.call("POST", f"{self.core}/pods", pod)

    async def set_status(self, phase, states=(), **fields):
        status = {"phase": phase, "initContainerStatuses": [], "containerStatuses": [], **fields}
        for name, state in dict(states).items():
            kind = "initContainerStatuses" if name.startswith("prowbot-") else "containerStatuses"
            status[kind].append({"name": name, "state": state})
        await self.call("PATCH", f"{self.core}/pods/pod/status", {"status": status})

    async def _is_ready(self):
        async with self._admin.get("/readyz") as response:
            return response.ok

    async def _bot_has_its_role(self):
        async with self._admin.get(f"{self.core}/pods", headers={"Authorization": "Bearer bot"}) as response:
            return response.ok
