"""The checklist at /setup, and what its buttons do."""

import hmac
import re
from functools import partial
from pathlib import Path

from aiohttp import web
from sqlalchemy import Connection

from prowbot.config.starter import PLACEHOLDER, filled_in, with_placeholder
from prowbot.dashboard import Access, Done, Site, View, Visit
from prowbot.dashboard.site import Nav
from prowbot.db.secrets import load_secrets, save_secrets
from prowbot.db.statements import lock
from prowbot.engine.shadow.options import is_shadowed
from prowbot.github.manifest import PERMISSIONS, NewApp, creation_url, manifest
from prowbot.model.errors import Refused, Unreadable
from prowbot.model.markdown import count
from prowbot.web.access.sessions import digest_of
from prowbot.web.credentials import CREDENTIALS, Credentials
from prowbot.web.pages.veil import Veil
from prowbot.web.setup.address import browser_address, checked_address
from prowbot.web.setup.labels import create_labels, wanted_labels
from prowbot.web.setup.progress import progress_of

site = Site(__package__)

HOME = "/setup"
MAX_LISTED = 30
_ACCOUNT = r"[A-Za-z0-9][A-Za-z0-9_-]{0,38}"
_REPO = r"/[A-Za-z0-9_.-]{1,100}"
_HAS_IDENTITY = "The bot has its credentials already, so nothing was changed."


@site.page(HOME, Access.ADMIN, Nav("Set-up", "check", "Reference", 99))
async def checklist(visit: Visit) -> View:
    credentials = await _credentials(visit)
    settings = credentials.settings
    progress, veil = await progress_of(visit, settings), await Veil.of(visit)
    return View(
        "setup.html",
        progress=progress,
        scopes=[scope for scope in progress.scopes if not veil.covers(scope)],
        address=settings.public_url,
        address_is_given=bool(credentials.given.public_url),
        has_identity=settings.has_identity,
        has_secret=bool(settings.webhook_secrets),
        labels=wanted_labels(visit.config, next(iter(progress.served + progress.scopes), PLACEHOLDER)),
        folder=visit.live.config_dir,
        errors=veil.problems(visit.live.last_reload.errors[:MAX_LISTED]),
        most=MAX_LISTED,
    )


@site.action("/setup/address")
async def store_address(visit: Visit) -> Done:
    credentials = await _for_the_operator(visit)
    if credentials.given.public_url:
        raise web.HTTPConflict(text="PROWBOT_PUBLIC_URL sets the address. Change it there.")
    try:
        address = checked_address(visit.text("address"), visit.services.github.web_url)
    except ValueError as error:
        raise web.HTTPBadRequest(text=str(error)) from None

    message = "The address is stored."
    if credentials.settings.has_identity:
        message += " Change the webhook's URL and the callback URL on GitHub to match."
    record = partial(save_secrets, secrets={"public_url": address})
    return Done("set the public address", message, record=record, then=HOME)


@site.page("/setup/app", Access.ADMIN)
async def describe_app(visit: Visit) -> View:
    credentials = await _for_the_operator(visit)
    settings, org = credentials.settings, visit.text("org")
    if settings.has_identity:
        raise web.HTTPConflict(text=_HAS_IDENTITY)
    if not settings.public_url:
        raise web.HTTPConflict(text="Store the public address first: the App sends its webhooks there.")
    if credentials.given.webhook_secret:
        raise web.HTTPConflict(
            text="GitHub chooses a new App's webhook secret, and PROWBOT_WEBHOOK_SECRET would override it. "
            "Unset that variable and start again."
        )
    if org and not re.fullmatch(_ACCOUNT, org):
        raise web.HTTPBadRequest(text="Give the organisation's name as it stands in its address on GitHub.")

    is_public = bool(visit.text("public"))
    back = browser_address(visit.request, settings.public_url)
    return View(
        "app.html",
        org=org,
        is_public=is_public,
        address=settings.public_url,
        permissions=PERMISSIONS,
        target=f"{creation_url(visit.services.github.web_url, org)}?state={_state(visit)}",
        manifest=manifest(org, settings.public_url, f"{back}/setup/created", back + HOME, is_public),
    )


@site.page("/setup/created", Access.ADMIN)
async def keep_app(visit: Visit) -> Done:
    """GitHub sends the browser here with a GET, so `state` stands in for the CSRF token."""
    credentials = await _for_the_operator(visit)
    if not hmac.compare_digest(visit.text("state").encode(), _state(visit).encode()) or not visit.text("code"):
        raise web.HTTPBadRequest(text="This is not GitHub's answer to this browser's request. Start again at Set-up.")
    if credentials.settings.has_identity:
        raise web.HTTPConflict(text=_HAS_IDENTITY)
    try:
        app = await visit.services.github.admin.finish_creating_app(visit.text("code"))
    except (Refused, Unreadable) as error:
        raise web.HTTPBadRequest(
            text=f"GitHub did not hand over the App ({error}). Its code works once, for an hour. "
            "Delete the App on GitHub, and start again at Set-up."
        ) from None
    message = "The App is created, and its credentials are stored."
    return Done(f"create the GitHub App {app.slug}", message, record=partial(_save_app, app), then=HOME)


@site.action("/setup/switch-on")
async def switch_on(visit: Visit) -> Done:
    scope = visit.text("scope")
    if not re.fullmatch(f"{_ACCOUNT}({_REPO})?", scope):
        raise web.HTTPBadRequest(text="Name an organisation or account, or one repository as ORG/REPO.")
    if PLACEHOLDER not in visit.config.scopes:
        raise web.HTTPConflict(text="The config has no placeholder left. Edit “plugins” in plugins.yaml.")

    originals = with_placeholder(visit.live.config_dir)
    _write({path: filled_in(content, scope) for path, content in originals.items()})
    if errors := (await visit.live.reload()).errors:
        _write(originals)
        await visit.live.reload()
        [error] = (await Veil.of(visit)).problems(errors[:1])
        raise web.HTTPConflict(text=f"The config would have an error, so it stays as it was: {error}")
    return Done(f"switch on {scope}", f"The bot is switched on for {scope}.", then=HOME)


@site.action("/setup/check")
async def check_again(visit: Visit) -> Done:
    errors = (await visit.live.reload()).errors
    return Done("reload the config", "" if errors else "The config was read again.", then=HOME)


@site.action("/setup/labels")
async def make_labels(visit: Visit) -> Done:
    repo = visit.require(visit.text("repo"))
    if not re.fullmatch(_ACCOUNT + _REPO, repo) or not visit.config.serves(repo):
        raise web.HTTPBadRequest(text="Name a repository that the bot is switched on for, as ORG/REPO.")
    if is_shadowed(visit.config, repo):
        raise web.HTTPConflict(text=f"No label was created, because {repo} is in shadow mode.")
    try:
        created = await create_labels(visit.config, visit.services.github, repo)
    except (Refused, Unreadable) as error:
        raise web.HTTPConflict(text=f"Not all labels were created in {repo}. GitHub answered: {error}") from None
    message = f"Created {count(created, 'label')} in {repo}." if created else f"{repo} has all the labels already."
    return Done(f"create labels in {repo}", message, then=HOME)


async def _credentials(visit: Visit) -> Credentials:
    credentials = visit.request.app[CREDENTIALS]
    await credentials.refresh()
    return credentials


async def _for_the_operator(visit: Visit) -> Credentials:
    if not visit.viewer.is_operator:
        raise web.HTTPForbidden(text="Only the operator may do this, who signs in by the link in the terminal.")
    return await _credentials(visit)


def _state(visit: Visit) -> str:
    """Tied to the session, without showing GitHub its CSRF token."""
    return digest_of(f"manifest {visit.viewer.csrf}")


def _save_app(app: NewApp, connection: Connection) -> None:
    lock(connection, ["secrets"])
    if "github_app_id" in load_secrets(connection):
        raise web.HTTPConflict(text=_HAS_IDENTITY)
    secrets = {
        "github_app_id": str(app.id),
        "github_private_key": app.pem.get_secret_value(),
        "webhook_secret": app.webhook_secret.get_secret_value(),
        "github_client_id": app.client_id,
        "github_client_secret": app.client_secret.get_secret_value(),
    }
    save_secrets(connection, secrets)


def _write(contents: dict[Path, bytes]) -> None:
    for path, content in contents.items():
        try:
            path.write_bytes(content)
        except OSError as error:
            raise web.HTTPConflict(
                text=f"{path} cannot be written: {error.strerror}. Replace “{PLACEHOLDER}” in it yourself."
            ) from None
