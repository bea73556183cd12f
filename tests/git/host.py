"""Serves a repository over smart HTTP on loopback, behind a token, with faults on demand."""

import asyncio
import os
from base64 import b64encode
from subprocess import PIPE

from aiohttp import web

from prowbot.git import Remote

TOKEN = "ghs_only_for_tests"
CREDENTIALS = b64encode(f"x-access-token:{TOKEN}".encode()).decode()


class Host:
    def __init__(self, repository):
        self.root = repository.path.parent
        self.url = None
        self.answer = None  # gives the response to every request, if set
        self.hangs = False
        self.paths = []
        self.reached = asyncio.Event()
        self.hung_up = asyncio.Event()
        self._recovered = asyncio.Event()
        self.app = web.Application()
        self.app.router.add_route("*", "/{path:.*}", self.serve)

    @property
    def remote(self):
        return Remote(self.url, TOKEN)

    def recover(self):
        self._recovered.set()

    async def serve(self, request):
        self.paths.append(request.path)
        self.reached.set()
        if self.hangs:
            try:
                await self._recovered.wait()
            finally:
                self.hung_up.set()  # the test server cancels a handler when its client has gone
        if self.answer:
            return self.answer()
        if request.headers.get("Authorization") != f"Basic {CREDENTIALS}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="test"'})
        return await self.backend(request)

    async def backend(self, request):
        body = await request.read()
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "prowbot",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
            "CONTENT_LENGTH": str(len(body)),
        }
        process = await asyncio.create_subprocess_exec("git", "http-backend", stdin=PIPE, stdout=PIPE, env=environment)
        output, _ = await process.communicate(body)

        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(status=int(headers.pop("Status", "200")[:3]), headers=headers, body=content)
