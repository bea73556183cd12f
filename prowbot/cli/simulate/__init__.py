"""`prowbot simulate`: shows what a comment would cause."""

import re
from pathlib import Path
from typing import Annotated

import typer

from prowbot.cli.installation import ConfigOption, exit_on_error


def simulate(
    item: Annotated[str, typer.Argument(metavar="ORG/REPO#N", help="The issue or pull request.")],
    comment: Annotated[str, typer.Argument(metavar="COMMENT", help="Its text, such as '/approve'.")],
    login: Annotated[str, typer.Option("--as", metavar="LOGIN", help="Who would comment.")],
    config: ConfigOption = Path("config"),
) -> None:
    """Print what a comment would cause, and why, without changing anything."""
    import asyncio

    if not (parts := re.fullmatch(r"([\w-]+/(?!\.+#)[\w.-]+)#([1-9][0-9]{0,8})", item, re.ASCII)):
        raise typer.BadParameter(f"{item!r} is not ORG/REPO#N, such as acme/widget#12")
    if not re.fullmatch(r"@?[\w-]+(\[bot\])?", login, re.ASCII):
        raise typer.BadParameter(f"{login!r} is not a GitHub login")
    body = comment.encode(errors="replace").decode()

    from prowbot.cli.simulate.report import simulate_comment
    from prowbot.engine.shadow.dry_run import CannotDryRun
    from prowbot.model.items import ItemRef

    with exit_on_error(CannotDryRun):
        ref = ItemRef(parts[1], int(parts[2]))
        lines, is_complete = asyncio.run(simulate_comment(config, ref, login.removeprefix("@").lower(), body))
    for line in lines:
        typer.echo("".join(each if each.isprintable() else ascii(each)[1:-1] for each in line))
    raise typer.Exit(0 if is_complete else 1)
