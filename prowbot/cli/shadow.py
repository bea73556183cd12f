"""`prowbot shadow report`: compares shadow mode's labels with the live bot's. The server may be running."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from prowbot.cli.installation import transaction

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from prowbot.engine.shadow.comparison import Disagreement, Tally

commands = typer.Typer(no_args_is_help=True, help="See how far prowbot, in shadow mode, agrees with the live bot.")


@commands.command()
def report(
    repo: Annotated[str, typer.Option(metavar="ORG/REPO", help="Only this repository.")] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compare the labels that prowbot would have set with the live bot's, and give its reason where they differ."""
    from sqlalchemy import func, true

    from prowbot.db.tables import ShadowLabelRow
    from prowbot.engine.shadow import comparison
    from prowbot.model.clock import SystemClock

    if not repo.isprintable():
        raise typer.BadParameter("expected ORG/REPO", param_hint="--repo")
    now, where = SystemClock().now(), func.lower(ShadowLabelRow.repo) == repo.lower() if repo else true()
    with transaction() as connection:
        by_label = comparison.load_tallies(connection, where, now)
        rows = connection.execute(comparison.select_disagreements(where, now)).all()
        found = [
            (comparison.explain_disagreement(connection, row), _url(connection, row.repo, row.number)) for row in rows
        ]

    overall = comparison.total(by_label)
    if as_json:
        counts = {name: value for name, value in asdict(overall).items() if name != "label"}
        listed = [asdict(each) | {"since": each.since.isoformat(), "url": url} for each, url in found]
        typer.echo(json.dumps(counts | {"labels": [asdict(each) for each in by_label], "disagreements": listed}))
    elif by_label:
        _show(overall, by_label, found)
        typer.echo(f"\n{comparison.UNCOUNTED}")
    else:
        typer.echo(f"No label has been compared{f' in {repo}' if repo else ''}. Set `shadow` in prowbot.yaml.")


def _url(connection: "Connection", repo: str, number: int) -> str:
    from prowbot.engine.state.item_state import load_state
    from prowbot.model.items import ItemRef

    state = load_state(connection, ItemRef(repo, number))
    return state.snapshot.item.url if state else ""


def _show(overall: "Tally", by_label: "list[Tally]", found: "list[tuple[Disagreement, str]]") -> None:
    typer.echo(f"Agreement: {overall.agreement} ({overall.agreed} of {overall.agreed + overall.disagreed} labels)\n")
    typer.echo("Agreement  Agreed  Disagreed  Waiting  Inherited  Label")
    for each in by_label:
        counts = f"{each.agreed:6}  {each.disagreed:9}  {each.waiting:7}  {each.inherited:9}"
        typer.echo(f"{each.agreement:>9}  {counts}  {_plain(each.label)}")
    for case, url in found:
        typer.echo(f"\n{case.repo}#{case.number}: only {case.held_by} has {_plain(case.label)}")
        typer.echo(f"  prowbot's reason: {_plain(case.reason)}\n  {_plain(url)}")


def _plain(text: str) -> str:
    """Replace unprintable characters, so that users' text sends no control codes to the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
