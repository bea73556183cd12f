"""The HTTP side of the stand-in Bugzilla: who is asking, what a test has broken, and the form of errors."""

import traceback
from dataclasses import dataclass

from aiohttp import web

from prowbot.simulator.bugzilla.records import BugzillaError, Json
from prowbot.simulator.bugzilla.routes import ROUTES, RPC, Request
from prowbot.simulator.bugzilla.store import Store
from prowbot.simulator.traffic import Call, Fault, Traffic


@dataclass(kw_only=True)
class BugzillaFault(Fault):
    code: int
    html: bool

    def response(self) -> web.Response:
        if self.html:
            page = f"<!DOCTYPE html><html><body><h1>{self.message}</h1></body></html>"
            return web.Response(text=page, content_type="text/html", status=self.status, headers=self.headers)
        error = {"error": True, "code": self.code, "message": self.message}
        return web.json_response(error, status=self.status, headers=self.headers)


class Server:
    def __init__(self, store: Store, traffic: Traffic) -> None:
        self._store = store
        self._traffic = traffic
        self.front_end: str | None = None

    def application(self) -> web.Application:
        app = web.Application()
        app.add_routes([web.route(method, route, self._handle) for method, route in ROUTES])
        app.router.add_route("*", "/{path:.*}", self._unknown)
        return app

    async def _unknown(self, request: web.Request) -> web.Response:
        if self.front_end and request.method == "GET" and not request.path.startswith("/rest/"):
            raise web.HTTPFound(self.front_end + request.raw_path)
        self._traffic.problems.append(f"the Bugzilla simulator has no route for {request.method} {request.path}")
        return _rest_error(BugzillaError(32614, "There is no such REST resource."))

    async def _handle(self, request: web.Request) -> web.Response:
        resource = request.match_info.route.resource
        call = Call(
            request.method,
            resource.canonical if resource else request.path,
            request.path,
            body=await request.json() if request.can_read_body else None,
            is_write=request.method != "GET",
            query={name: ",".join(request.query.getall(name)) for name in request.query},
        )
        self._traffic.calls.append(call)
        await self._traffic.pass_gates(call, after_effect=False)

        fault = self._traffic.fault_for(call)
        if isinstance(fault, BugzillaFault):
            if fault.takes_effect:
                self._answer(request, call)
            response = fault.response()
        else:
            response = self._answer(request, call)

        await self._traffic.pass_gates(call, after_effect=True)
        call.status = response.status
        return response

    def _answer(self, request: web.Request, call: Call) -> web.Response:
        body = call.body or {}
        try:
            signed_in = self._sign_in(request, body["params"][0] if call.route == RPC else call.query | body)
            if call.is_write and not signed_in:
                raise BugzillaError(410, "You must log in before using this part of Bugzilla.")
            asked = Request(self._store, signed_in, request.match_info.get("id", ""), call.query, body)
            return web.json_response(ROUTES[call.method, call.route](asked))
        except BugzillaError as error:
            if call.route != RPC:
                return _rest_error(error)
            details = {"code": error.code, "message": str(error)}
            return web.json_response({"id": body.get("id"), "result": None, "error": details})
        except Exception:
            self._traffic.problems.append(traceback.format_exc())
            return web.Response(status=500)

    def _sign_in(self, request: web.Request, parameters: Json) -> bool:
        """Stock Bugzilla ignores a key in a header. Red Hat's refuses one in the parameters."""
        key = parameters.get("Bugzilla_api_key") or parameters.get("api_key")
        if self._store.is_red_hat:
            if key:
                raise BugzillaError(32000, "You must use the 'Authorization' header to authenticate to the API.")
            key = request.headers.get("Authorization", "").removeprefix("Bearer ")

        if key and key != self._store.api_key:
            raise BugzillaError(306, "The API key you specified is invalid.")
        return bool(key)


def _rest_error(error: BugzillaError) -> web.Response:
    return web.json_response({"error": True, "code": error.code, "message": str(error)}, status=error.status)
