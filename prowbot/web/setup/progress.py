"""How far set-up has come, by the settings, the database and GitHub."""

import os
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import func, select

from prowbot.config.settings import Settings
from prowbot.config.starter import PLACEHOLDER, with_placeholder
from prowbot.dashboard import PageRequest
from prowbot.db.tables import DeliveryRow
from prowbot.github import GitHub
from prowbot.model.errors import Refused, Unavailable, Unreadable


@dataclass(slots=True)
class Progress:
    login: str = ""
    install_url: str = ""  # only an App has one
    trouble: str = ""  # with GitHub
    accounts: list[str] = field(default_factory=list)
    repos: list[str] = field(default_factory=list)
    served: list[str] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)
    can_switch_on: bool = False
    last_webhook: datetime | None = None


async def progress_of(request: PageRequest, settings: Settings) -> Progress:
    progress = Progress(scopes=sorted(request.config.scopes - {PLACEHOLDER}))
    if settings.has_identity:
        try:
            await _ask_github(progress, request.services.github, is_app=bool(settings.github_app_id))
        except (Unavailable, Refused, Unreadable) as error:
            progress.trouble = str(error)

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
