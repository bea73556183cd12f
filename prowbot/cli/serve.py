"""`prowbot serve`: runs the bot until it is told to stop."""

from pathlib import Path
from typing import Annotated

import typer

from prowbot.cli.failures import explained
from prowbot.model.roles import Role


def serve(
    config: Annotated[Path, typer.Option(metavar="DIR", help="The folder with plugins.yaml.")] = Path("config"),
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on.")] = 8888,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    role: Annotated[
        Role | None, typer.Option(help="Take webhooks and serve pages, run tasks, or both. Overrides PROWBOT_ROLE.")
    ] = None,
) -> None:
    """Receive GitHub's webhooks and act on them. Credentials come from PROWBOT_ variables."""
    import asyncio
    import gc
    import sys

    sys.setswitchinterval(0.0005)  # a thread that is back from the database should not wait 5 ms for its turn
    gc.disable()  # imports make many objects and no garbage; searching them would slow each restart
    with explained():
        from prowbot.config.settings import load_settings
        from prowbot.logs import configure_logs
        from prowbot.server import serve_until_stopped

        gc.freeze()
        gc.set_threshold(10_000)  # an event makes thousands of objects, and nearly all end without the collector
        gc.enable()
        settings = load_settings().model_copy(update={"role": role} if role else {})
        configure_logs(settings.log_level, as_json=settings.log_format == "json")
        asyncio.run(serve_until_stopped(settings, config, host, port))
