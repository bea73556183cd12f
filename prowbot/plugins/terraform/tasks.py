"""The runs that a pull request's lane asks for, and what it hears of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from prowbot.api import Context, Effect, Emit, Event, ItemTask, StartTask, WorkerPool
from prowbot.model.markdown import code
from prowbot.model.runs import Checkout, PullToTest, RunState
from prowbot.plugins.jobs.runs.execution import RecordProgress, RunProgressed
from prowbot.plugins.jobs.runs.record import NOT_RUN
from prowbot.plugins.terraform.digest import Digest
from prowbot.plugins.terraform.records import Stage, Stand


@dataclass(frozen=True, slots=True)
class TerraformStarted(Event, tag="terraform.terraform_started"):
    run: str


@dataclass(frozen=True, slots=True)
class TerraformEnded(Event, tag="terraform.terraform_ended"):
    run: str
    stage: Stage
    reason: str = ""  # in Markdown
    digest: Digest = field(default_factory=Digest)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunTerraform(ItemTask):
    run: str
    dir: str
    workspace: str
    checkout: Checkout
    asked_by: str
    asked_at: datetime
    url: str

    def cut_short(self, stage: Stage, cause: str, at: datetime) -> Sequence[Effect]:
        ending = RunProgressed(run=self.run, state=RunState.ERROR, at=at, reason=cause)
        return [Emit(self.ref, TerraformEnded(self.run, stage, code(cause))), StartTask(RecordProgress(ending))]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunPlan(RunTerraform, tag="terraform.run_plan"):
    flags: tuple[str, ...] = ()

    pool = WorkerPool("terraform plans", size=4, is_slow=True)

    @property
    def lane(self) -> str:
        """A plan that was superseded lets go of the state before the next one starts."""
        return f"{self.ref.repo} {self.workspace} {self.dir}"

    def given_up(self, cause: str) -> Sequence[Effect]:
        return self.cut_short(Stage.PLAN_FAILED, cause, self.asked_at)

    def in_shadow(self) -> Sequence[Effect]:
        return self.given_up(NOT_RUN)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunApply(RunTerraform, tag="terraform.run_apply"):
    plan: str

    pool = WorkerPool("terraform applies", size=4, is_slow=True, is_awaited=True)

    @property
    def lane(self) -> str:
        return str(self.ref)

    def given_up(self, cause: str) -> Sequence[Effect]:
        return self.cut_short(Stage.UNKNOWN, cause, self.asked_at)

    def in_shadow(self) -> Sequence[Effect]:
        return self.given_up("The repository went into shadow mode.")  # perhaps after a first attempt had begun


def checkout_of(ctx: Context, stand: Stand) -> Checkout:
    """The same for an apply as for its plan."""
    item, pull = ctx.item, ctx.pull
    head = PullToTest(number=item.ref.number, sha=stand.head_sha, author=item.author, title="", head_ref=pull.head_ref)
    return Checkout(repo=ctx.repo, base_ref=pull.base_ref, base_sha=stand.base_sha, pulls=(head,))
