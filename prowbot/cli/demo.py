"""`prowbot demo`: the bot at work, with no GitHub and no set-up."""

from typing import Annotated

import typer

from prowbot.cli.failures import explained


def demo(
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port on 127.0.0.1. With 0, any that is free.")
    ] = 0,
    narrate: Annotated[
        bool, typer.Option("--print", help="Print the story of one pull request and end, in place of serving.")
    ] = False,
) -> None:
    """Serve the dashboard for a simulated project, on this machine only, until Ctrl-C."""
    if not narrate:  # before the imports, which take a moment too
        typer.echo("Playing twelve days of a simulated project through the bot, which takes about 15 seconds…")

    import asyncio
    import gc

    gc.set_threshold(20_000)  # the imports and the stories make many objects, and little garbage

    from rich.console import Console

    from prowbot.demo import play
    from prowbot.demo.serving import serve_demo
    from prowbot.logs import configure_logs

    configure_logs("warning" if narrate else "critical", as_json=False)  # the served stories fail on purpose
    with explained():
        asyncio.run(play(Console()) if narrate else serve_demo(port, typer.echo))
