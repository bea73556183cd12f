"""`prowbot admin-link`: a way into the dashboard for whoever can reach the database."""

from typing import Annotated

import typer

from prowbot.cli.database import transaction


def admin_link(
    port: Annotated[
        int, typer.Option(metavar="N", min=1, max=65535, help="The server's port, if PROWBOT_PUBLIC_URL is not set.")
    ] = 8888,
) -> None:
    """Print a link that signs in to the dashboard as the operator. It works once, within an hour."""
    from prowbot.config.settings import load_settings
    from prowbot.model.clock import SystemClock
    from prowbot.web.access.links import make_link

    with transaction() as connection:
        link = make_link(connection, SystemClock().now(), load_settings().public_url or f"http://127.0.0.1:{port}")
    typer.echo(link)
