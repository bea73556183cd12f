"""Routes for the App and its installations, and for the delivery log of any webhook."""

from functools import partial

from prowbot.simulator.github import shapes
from prowbot.simulator.github.boilerplate import node_id
from prowbot.simulator.github.errors import check_exists, found, not_found
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Json, Org
from prowbot.simulator.github.rest import REPO, Reply, Request, Routes
from prowbot.simulator.github.webhooks import Attempt

HOOK_ID = 1
ORG = "/orgs/{org}"

routes = Routes()


@routes.add("GET", "/app", as_app=True)
def get_app(request: Request) -> Reply:
    return Reply(200, own_app_json(request.hub))


@routes.add("GET", REPO + "/installation", as_app=True)
def get_repo_installation(request: Request) -> Reply:
    check_exists(not found(request.hub.app).leaves_out(request.repo))
    return Reply(200, installation_json(request.hub, request.repo.org))


@routes.add("POST", "/app/installations/{id}/access_tokens", as_app=True)
def create_token(request: Request) -> Reply:
    app = found(request.hub.app)
    installations = {org.installation_id: org for org in request.hub.orgs.values() if app.is_installed_on(org)}
    org = found(installations.get(int(request.args["id"])))
    token = app.mint_token(org, request.hub.now())
    return Reply(201, {"token": token.secret, "expires_at": shapes.time(token.expires_at)})


@routes.add("GET", "/app/installations", as_app=True)
def list_installations(request: Request) -> Reply:
    orgs = [org for org in request.hub.orgs.values() if found(request.hub.app).is_installed_on(org)]
    return request.page(orgs, lambda org: installation_json(request.hub, org))


@routes.add("GET", "/orgs/{org}/installation", as_app=True)
def get_installation(request: Request) -> Reply:
    return Reply(200, installation_json(request.hub, request.org))


@routes.add("GET", "/users/{user}/installation", as_app=True)
def get_user_installation(request: Request) -> Reply:
    """The simulator installs Apps only on organisations."""
    raise not_found()


@routes.add("GET", "/installation/repositories")
def list_repositories(request: Request) -> Reply:
    app, org = found(request.hub.app), request.caller.installed_on
    repos = [repo for repo in request.hub.repos.values() if repo.owner is org and not app.leaves_out(repo)]
    return request.page_under("repositories", repos, shapes.repo)


@routes.add("GET", "/app/hook/config", as_app=True)
def get_hook(request: Request) -> Reply:
    return Reply(200, {"url": found(found(request.hub.app).manifest.get("hook_attributes"))["url"]})


def app_json(web_url: str, app_id: int, account: Account) -> Json:
    """Return the JSON of the App behind this account. The simulator has no App owners, so the account is the owner."""
    slug = account.login.removesuffix("[bot]")
    page = f"{web_url}/apps/{slug}"
    return {
        "id": app_id,
        "node_id": node_id("Integration", app_id),
        "slug": slug,
        "name": slug,
        "description": None,
        "owner": shapes.user(account),
        "permissions": {},
        "events": [],
        "created_at": shapes.time(account.created_at),
        "updated_at": shapes.time(account.created_at),
        "html_url": page,
        "external_url": page,
    }


def own_app_json(hub: Hub) -> Json:
    record = found(hub.app)
    return app_json(hub.web_url, record.id, record.account) | record.grant


def installation_json(hub: Hub, org: Org) -> Json:
    record = found(hub.app)
    check_exists(record.is_installed_on(org))
    return record.grant | {
        "id": org.installation_id,
        "app_id": record.id,
        "app_slug": record.slug,
        "account": shapes.user(org),
        "target_id": org.id,
        "target_type": org.type,
        "repository_selection": "selected" if org in record.selected else "all",
        "single_file_name": None,
        "suspended_at": None,
        "suspended_by": None,
        "created_at": shapes.time(org.created_at),
        "updated_at": shapes.time(org.created_at),
        "access_tokens_url": f"{hub.api_url}/app/installations/{org.installation_id}/access_tokens",
        "repositories_url": f"{hub.api_url}/installation/repositories",
        "html_url": f"{hub.web_url}/organizations/{org.login}/settings/installations/{org.installation_id}",
    }


@routes.add("GET", ORG + "/hooks")
@routes.add("GET", REPO + "/hooks")
def list_hooks(request: Request) -> Reply:
    place = "repo" if request.call.route.startswith(REPO) else "org"
    webhooks = request.hub.webhooks
    check_exists(webhooks.shown_on is not None)
    urls = [webhooks.last_url] if webhooks.shown_on == place else []
    return request.page(urls, partial(_hook_json, request, place))


@routes.add("GET", "/app/hook/deliveries", as_app=True)
@routes.add("GET", ORG + "/hooks/{hook}/deliveries")
@routes.add("GET", REPO + "/hooks/{hook}/deliveries")
def list_attempts(request: Request) -> Reply:
    """List deliveries, newest first, paged by a cursor."""
    query = request.call.query
    size = min(int(query.get("per_page", 30)), 100)
    listed = [each for each in _attempts(request) if "cursor" not in query or each.id < int(query["cursor"])][::-1]
    headers = {}
    if len(listed) > size:
        url = f"{request.hub.api_url}{request.call.path}?per_page={size}&cursor={listed[size - 1].id}"
        headers["Link"] = f'<{url}>; rel="next"'
    return Reply(200, [_attempt_json(each) for each in listed[:size]], headers)


@routes.add("GET", "/app/hook/deliveries/{id}", as_app=True)
@routes.add("GET", ORG + "/hooks/{hook}/deliveries/{id}")
@routes.add("GET", REPO + "/hooks/{hook}/deliveries/{id}")
def get_attempt(request: Request) -> Reply:
    attempt = found(next((each for each in _attempts(request) if each.id == int(request.args["id"])), None))
    exchange = {
        "request": {"headers": {}, "payload": attempt.delivery.payload},
        "response": {"headers": {}, "payload": None},
    }
    return Reply(200, _attempt_json(attempt) | exchange)


def _attempts(request: Request) -> list[Attempt]:
    attempts = request.hub.webhooks.attempts
    if not request.call.route.startswith(REPO):
        return list(attempts)
    repo_id = request.repo.id
    return [each for each in attempts if each.delivery.payload.get("repository", {}).get("id") == repo_id]


def _hook_json(request: Request, place: str, target: str | None) -> Json:
    owner = request.repo if place == "repo" else request.org
    url = f"{owner.url}/hooks/{HOOK_ID}"
    shape = {
        "id": HOOK_ID,
        "type": "Repository" if place == "repo" else "Organization",
        "name": "web",
        "active": True,
        "events": ["*"],
        "config": {"url": target},
        "created_at": shapes.time(owner.created_at),
        "updated_at": shapes.time(owner.created_at),
        "url": url,
        "ping_url": f"{url}/pings",
    }
    if place == "repo":
        shape |= {"test_url": f"{url}/test", "last_response": {"code": None, "status": "unused", "message": None}}
    return shape


def _attempt_json(attempt: Attempt) -> Json:
    payload = attempt.delivery.payload
    return {
        "id": attempt.id,
        "guid": attempt.delivery.guid,
        "event": attempt.delivery.event,
        "action": attempt.delivery.action,
        "delivered_at": shapes.time(attempt.at),
        "status_code": attempt.status,
        "status": "OK" if 200 <= attempt.status < 300 else "failed",
        "redelivery": False,
        "duration": 0,
        "installation_id": payload.get("installation", {}).get("id"),
        "repository_id": payload.get("repository", {}).get("id"),
    }
