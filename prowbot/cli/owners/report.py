"""The report that `prowbot owners` prints for people."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from prowbot.cli.owners.checkout import load, path_in, refuse_directory
from prowbot.owners import Area, Basis, Coverage, Layout, Owners, Status, judge, suggest


def explain(root: Path, layout: Layout, names: list[str], approvers: list[str]) -> Iterator[str]:
    paths = [path_in(root, name) for name in names]
    for path in paths:
        refuse_directory(root, path)

    tree = load(root, layout, paths)
    return _report(tree, judge(tree, paths, approvers))


def _report(tree: Owners, coverage: Coverage) -> Iterator[str]:
    total = sum(len(area.files) for area in coverage.areas)
    missing = len(coverage.unapproved_files)
    files = "file" if total == 1 else "files"
    yield "Approved." if coverage.approved else f"Not approved: no approval for {missing} of {total} {files}."
    if people := suggest(coverage, author=None, assignees=(), seed=0).everyone:
        yield f"Ask: {', '.join(people)}"

    for area in coverage.areas:
        yield ""
        yield f"{area.source or 'No owners'}: {_standing(area)}"
        for title, names in _details(tree, area).items():
            if listed := ", ".join(sorted(set(names))):
                yield f"  {title + ':':<20}{listed}"
        yield "  files:"
        yield from (f"    {path}" for path in area.files)

    notes = [f"broken: {problem}" for problem in tree.problems] + [f"warning: {warning}" for warning in tree.warnings]
    if notes:
        yield ""
        yield from notes


def _standing(area: Area) -> str:
    if area.basis is Basis.REPAIR:
        return "broken; anyone with write access can approve its repair"
    if area.basis is Basis.NO_OWNERS_FILE:
        return "there is no OWNERS file above these files"
    return {
        Status.APPROVED: f"approved by {', '.join(area.approved_by)}",
        Status.NEEDS_APPROVER: "needs an approver",
        Status.EXEMPT: "needs no approval, by auto_approve_unowned_subfolders",
        Status.UNOWNED: "no OWNERS file names an approver for these files",
        Status.BLOCKED: "broken, so nobody can approve these files until it is mended",
    }[area.status]


def _details(tree: Owners, area: Area) -> dict[str, Iterable[str]]:
    ownerships = {tree.of(path) for path in area.files}
    return {
        "approvers": area.nearest,
        "parent approvers": set(area.approvers).difference(area.nearest),
        "reviewers": (login for each in ownerships for login in each.reviewers.nearest),
        "required reviewers": (login for each in ownerships for login in each.required_reviewers),
        "labels": (label for each in ownerships for label in each.labels),
    }
