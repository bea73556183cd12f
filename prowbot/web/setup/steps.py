"""The steps of set-up: finding out which are done, checking the public address, and creating labels."""

import os
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import ip_address

from aiohttp import web
from sqlalchemy import func, select
from yarl import URL

from prowbot.config import Config
from prowbot.config.settings import Settings
from prowbot.config.starter import PLACEHOLDER, with_placeholder
from prowbot.dashboard import PageRequest
from prowbot.db.tables import DeliveryRow
from prowbot.github import GitHub
from prowbot.model.errors import Refused, Unavailable, Unreadable
from prowbot.model.repos import Label


@dataclass(slots=True)
class Progress:
    """How far set-up has come, according to the settings, the database and GitHub."""

    login: str = ""
    install_url: str = ""  # only an App has one
    github_error: str = ""
    accounts: list[str] = field(default_factory=list)
    repos: list[str] = field(default_factory=list)
    served: list[str] = field(default_factory=list)  # the `repos` that have plugins
    scopes: list[str] = field(default_factory=list)
    can_switch_on: bool = False
    last_webhook: datetime | None = None


async def read_progress(request: PageRequest, settings: Settings) -> Progress:
    progress = Progress(scopes=sorted(request.config.scopes - {PLACEHOLDER}))
    if settings.has_identity:
        try:
            await _ask_github(progress, request.services.github, is_app=bool(settings.github_app_id))
        except (Unavailable, Refused, Unreadable) as error:
            progress.github_error = str(error)

    if not request.viewer.is_operator:
        progress.repos = [repo for repo in progress.repos if request.may_see(repo)]
    progress.served = [repo for repo in progress.repos if request.config.serves(repo)]
    if PLACEHOLDER in request.config.scopes:
        paths = with_placeholder(request.runtime.config_dir)
        progress.can_switch_on = bool(paths) and all(os.access(path, os.W_OK) for path in paths)
    newest = select(func.max(DeliveryRow.received_at))
    progress.last_webhook = await request.query(lambda connection: connection.scalar(newest))
    return progress


async def _ask_github(progress: Progress, github: GitHub, is_app: bool) -> None:
    progress.login = await github.login()
    if is_app:
        progress.install_url = f"{(await github.admin.app()).html_url}/installations/new"
        for installation in await github.admin.installations():
            progress.accounts.append(installation.account.login)
            progress.repos += sorted(await github.reader(installation.account.login).backlog.repositories())


def check_address(typed: str, web_url: str) -> str:
    """Return the public address that the operator typed, or raise ValueError with a message for them."""
    try:
        address = Settings.of(public_url=typed.rstrip("/").removesuffix("/hook")).public_url
        url = URL(address or "")
    except ValueError:
        address = None
    if not address or " " in address or url.path != "/":
        raise ValueError("Give an address such as https://bot.example.com, with no path, login or query.")
    if is_loopback(address) and not is_loopback(web_url):
        raise ValueError("GitHub cannot reach this machine's own address. Give that of a tunnel or a reverse proxy.")
    return address


def is_loopback(url: str) -> bool:
    host = URL(url).host or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


def browser_address(request: web.Request, public_url: str) -> str:
    """Return the origin that has the browser's session cookie. Behind a proxy, only `public_url` has its scheme."""
    return public_url if request.url.host == URL(public_url).host else str(request.url.origin())


def wanted_labels(config: Config, repo: str) -> list[Label]:
    enabled = config.plugins_for(repo)
    used = [each.name for each in config.declared_labels.values() if each.plugin in enabled and not each.is_suggestion]
    return [label for name in used if (label := config.label_look(repo, name))]


async def create_labels(config: Config, github: GitHub, repo: str) -> int:
    """Create the wanted labels that a repository lacks, and return how many. Existing labels are not changed."""
    labels = await github.admin.labels(repo)
    defined = {label.name.lower() for label in await labels.defined()}
    missing = [label for label in wanted_labels(config, repo) if label.name.lower() not in defined]
    for label in missing:
        await labels.create(label)
    return len(missing)
