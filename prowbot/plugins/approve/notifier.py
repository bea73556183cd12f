"""The comment that shows the verdict: who has approved, and which files still need whom."""

import json
from urllib.parse import quote

from yarl import URL

from prowbot.engine.wording import render
from prowbot.model.items import Item
from prowbot.model.markdown import code
from prowbot.owners import Basis, Status, suggest
from prowbot.plugins.approve.verdict import Approval, Verdict
from prowbot.plugins.review.ledger import Cause
from prowbot.plugins.review.options import ApproveOptions

HEADING = "[APPROVALNOTIFIER]"
MAX_AREAS = 25
MAX_LINK = 400


def notifier(verdict: Verdict, item: Item, options: ApproveOptions, owners_name: str, writers_approve: bool) -> str:
    suggestions = suggest(verdict.coverage, author=item.author, assignees=item.assignees, seed=item.ref.number)
    areas = sorted(verdict.coverage.areas, key=lambda area: (area.satisfied, area.status is not Status.BLOCKED))
    branch_url = f"{item.url.rsplit('/', 2)[0]}/blob/{quote(verdict.base_ref)}"

    def file_link(path: str, line: int | None = None) -> str:
        text = code(f"{path}:{line}" if line else path)
        url = f"{branch_url}/{quote(path)}" + (f"#L{line}" if line else "")
        return f"[{text}]({url})" if len(url) <= MAX_LINK else text

    help_link = options.command_help_link and str(URL(options.command_help_link).update_query(repo=item.ref.repo))
    meta = json.dumps({"approvers": suggestions.everyone[:100]}, separators=(",", ":")).replace(">", "\\u003e")
    return render(
        "prowbot.plugins.approve",
        "notifier.md",
        heading=HEADING,
        verdict=verdict,
        counted=[_person(each) for each in verdict.approvals if each.login in verdict.counted],
        uncounted=[
            _person(each)
            for each in verdict.approvals
            if each.login not in verdict.counted and each.cause is not Cause.AUTHORSHIP
        ],
        suggestions=suggestions,
        files=sum(len(area.files) for area in areas),
        waiting=len(verdict.coverage.unapproved_files),
        areas=areas[:MAX_AREAS],
        more_areas=areas[MAX_AREAS:],
        lacks_owners=any(area.basis is Basis.NO_OWNERS_FILE for area in areas),
        writers_approve=writers_approve,
        owners_name=owners_name,
        file_link=file_link,
        help_link=help_link,
        process_link=options.pr_process_link,
        meta=meta,
    )


def _person(approval: Approval) -> str:
    """A link rather than a mention, as they know what they did."""
    if approval.cause is Cause.AUTHORSHIP:
        return f"{code(approval.login)} (the author)"
    return f"[{code(approval.login)}]({approval.url})" if approval.url else code(approval.login)
