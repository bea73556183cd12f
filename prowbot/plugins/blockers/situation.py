"""All that the checks look at, gathered from our own records."""

from dataclasses import dataclass

from prowbot.engine.context import Context
from prowbot.model.items import Item
from prowbot.owners import Status
from prowbot.plugins.approve.verdict import KeptVerdict, Verdict
from prowbot.plugins.ci.results import current_runs
from prowbot.plugins.ci.runs import Run, newest
from prowbot.plugins.review.ledger import Entry, Kind, standing


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    item: Item
    plugins: frozenset[str] = frozenset()
    holds: tuple[Entry, ...] = ()
    verdict: Verdict | None = None
    runs: tuple[Run, ...] = ()  # the newest of each job, on this head

    @property
    def awaited(self) -> frozenset[str]:
        """The people whose review or approval would move it on."""
        assert self.item.pull
        if self.item.pull.draft:
            return frozenset()
        people = set(self.item.pull.reviewers)
        if not self.item.has_label("lgtm"):
            people |= self.item.assignees
        for area in self.verdict.coverage.areas if self.verdict and not self.verdict.approved else ():
            if area.status is Status.NEEDS_APPROVER:
                people |= {*area.nearest, *self.item.assignees.intersection(area.approvers)} - {*area.approved_by}
        return frozenset(people - {self.item.author})


async def situation_of(ctx: Context) -> Situation:
    kept = await ctx.records(KeptVerdict) if ctx.is_enabled("approve") else []
    runs = await current_runs(ctx) if ctx.is_enabled("trigger") else []
    return Situation(
        item=ctx.item,
        plugins=ctx.config.plugins_for(ctx.repo),
        holds=tuple((await standing(ctx, Kind.HOLD)).values()) if ctx.is_enabled("hold") else (),
        verdict=kept[0].verdict if kept else None,
        runs=tuple(newest(runs, ctx.pull.head_sha).values()),
    )
