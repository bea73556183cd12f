"""Gives a rehearsal the server's config, records and credentials, and no way to change them."""

from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from prowbot.app import open_github
from prowbot.cli.simulate.report import report
from prowbot.config.settings import load_settings
from prowbot.db import read_only
from prowbot.db.secrets import fill_in_settings, load_secrets
from prowbot.engine.plugin.registry import PluginRegistry
from prowbot.engine.services import Services
from prowbot.engine.shadow.dry_run import CannotDryRun, ReadOnlyCache, dry_run
from prowbot.git import Mirrors
from prowbot.model.clock import SystemClock
from prowbot.model.items import ItemRef
from prowbot.plugins import load_plugins
from prowbot.trackers.bugzilla import open_tracker


async def stage(config_dir: Path, ref: ItemRef, login: str, body: str) -> tuple[list[str], bool]:
    """The lines to print, and whether every plugin could do its part."""
    registry, settings, clock = PluginRegistry(load_plugins()), load_settings(), SystemClock()
    config = registry.load_config(config_dir)
    if not config.plugins_for(ref.repo):
        raise CannotDryRun(f"{ref.repo} is not switched on: name it under `plugins` in {config_dir / 'plugins.yaml'}")

    async with AsyncExitStack() as stack:
        stored = stack.enter_context(read_only.open_read_only(settings.database))
        database = stored or stack.enter_context(read_only.empty_database())
        settings = fill_in_settings(settings, await database.read(load_secrets))
        if not settings.has_identity:
            raise CannotDryRun("there are no GitHub credentials: set the PROWBOT_ variables as for the server")
        services = Services(
            config=config,
            database=database,
            github=await stack.enter_async_context(aclosing(open_github(settings, clock))),
            cache=ReadOnlyCache(database, clock),
            clock=clock,
            mirrors=Mirrors(settings.data_dir / "mirrors", clock),
            runners={},
            public_url=settings.public_url or "http://127.0.0.1:8888",
            is_public=bool(settings.public_url),
            tracker=open_tracker(settings),
        )
        try:
            result = await dry_run(services, registry, ref, login, body)
        finally:
            if services.tracker:
                await services.tracker.close()
    evaluation = result.evaluation
    is_whole = not (evaluation.state.retries or evaluation.dead_letters)
    return list(report(result, login, has_database=stored is not None)), is_whole
