"""The dashboard's triage page: what is stale or rotten and what is due next, as of the last sweeps."""

from collections import defaultdict

from sqlalchemy import select

from prowbot.api import Access, Nav, PageRequest, Pages, View
from prowbot.model.markdown import count
from prowbot.plugins.triage.lifecycle.options import Policy, policy_for, swept_scopes
from prowbot.plugins.triage.lifecycle.records import LastSweep, TriageRow
from prowbot.plugins.triage.lifecycle.stages import Stage
from prowbot.plugins.triage.lifecycle.sweep import describe_duration

pages = Pages(__package__)


@pages.page("/triage", Access.ANYONE, Nav("Triage", "clock", "Work", 60))
async def triage(request: PageRequest) -> View:
    sweeps = select(LastSweep.repo, LastSweep.at).where(request.visible(LastSweep.repo))
    swept_at = dict(await request.rows(sweeps))
    known, chosen = sorted({*request.viewer.repos, *swept_at}), request.repo_filter()
    policies = {
        repo: policy for repo in ([chosen] if chosen else known) if (policy := policy_for(request.config, repo))
    }
    repos_by_sentence = defaultdict(list)
    for repo, policy in policies.items():
        repos_by_sentence[_describe_policy(policy)].append(repo)

    query = select(TriageRow.__table__).where(TriageRow.stage != Stage.CLOSED, request.visible(TriageRow.repo))
    name = TriageRow.repo if chosen else TriageRow.repo.concat("")  # `concat` makes the database use the index on `due`
    query = query.where(name.in_(policies))
    if stage := request.choice("stage", [Stage.FRESH, Stage.STALE, Stage.ROTTEN]):
        query = query.where(TriageRow.stage == Stage(stage))
    ordered = query.order_by(TriageRow.due.asc().nulls_last(), TriageRow.repo, TriageRow.number)

    return View(
        "triage.html",
        found=await request.listing(ordered, lambda row: TriageRow(**row._asdict())),
        repos=[(repo, repo) for repo in known],
        policies=repos_by_sentence,
        as_of=min((swept_at[repo] for repo in policies if repo in swept_at), default=None),
        is_on=bool(policies if chosen else swept_scopes(request.config)),
    )


def _describe_policy(policy: Policy) -> str:
    end = f"closed after {describe_duration(policy.close_after)} more" if policy.close else "is never closed"
    return (
        f"An item is marked stale after {describe_duration(policy.stale_after)} without activity, "
        f"rotten after {describe_duration(policy.rotten_after)} more, and {end}. "
        f"A sweep every {describe_duration(policy.every)} "
        f"changes up to {count(policy.ceiling, 'item')} in a repository."
    )
