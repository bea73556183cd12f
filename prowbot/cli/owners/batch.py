"""`prowbot owners --batch`: one line of JSON in, one out."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import typer

from prowbot.cli.owners.checkout import BadInput, load, path_in
from prowbot.formats.problems import Problem
from prowbot.owners import Layout, judge


def answers(root: Path, layout: Layout, questions: Iterable[bytes]) -> Iterator[str]:
    reported: set[Problem] = set()
    for number, line in enumerate(questions, 1):
        if not line.strip():
            continue
        try:
            names, approvers = _question(line)
            paths = [path_in(root, name) for name in names]
        except BadInput as error:
            raise BadInput(f"line {number}: {error}") from None

        tree = load(root, layout, paths)
        for problem in tree.problems:
            if problem not in reported:
                reported.add(problem)
                typer.echo(f"broken: {problem}", err=True)

        coverage = judge(tree, paths, approvers)
        labels = sorted({label for path in paths for label in tree.labels(path)})
        answer = {"approved": coverage.approved, "unapproved_files": coverage.unapproved_files, "labels": labels}
        yield json.dumps(answer)


def _question(line: bytes) -> tuple[list[str], list[str]]:
    try:
        question = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"not valid JSON: {getattr(error, 'msg', error)}") from None
    if not isinstance(question, dict):
        raise BadInput('expected an object such as {"files": ["a.go"], "approvers": ["alice"]}')

    files, approvers = question.get("files"), question.get("approvers", [])
    return _strings(files, "files"), _strings(approvers, "approvers")


def _strings(value: object, key: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise BadInput(f'"{key}" must be a list of strings')
    return value
