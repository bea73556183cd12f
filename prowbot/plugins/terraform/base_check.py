"""Before an apply: has the base branch changed a project since it was planned?"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from prowbot.api import Effect, Effects, Emit, Event, ItemTask, Mirror, Refused, TaskContext
from prowbot.formats.yaml import YamlError
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.shared.mirroring import GIT, open_mirror
from prowbot.plugins.terraform.atlantis_yaml import FILE
from prowbot.plugins.terraform.finding import paths_changed, read_declarations, read_layout
from prowbot.plugins.terraform.options import OPTIONS, TerraformOptions
from prowbot.plugins.terraform.projects import Projects


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckBase(ItemTask, tag="terraform.check_base"):
    dir: str
    workspace: str
    plan: str
    head_sha: str
    base_ref: str
    base_sha: str  # as it was planned
    tip: str
    asked_by: str
    url: str
    tries: int = 0
    rules_sha: str = ""  # the commit of the base that the project's rules were read from
    later: tuple[str, ...] = ()  # the plans that the same command applies after this one

    pool = GIT
    runs_in_shadow = True

    @property
    def lane(self) -> str:
        return f"{self.ref} terraform"

    def given_up(self, cause: str) -> Sequence[Effect]:
        return [Emit(self.ref, BaseChecked(self, f"the base branch could not be compared: {code(cause)}"))]


@dataclass(frozen=True, slots=True)
class BaseChecked(Event, tag="terraform.base_checked"):
    request: CheckBase
    objection: str = ""


async def check_base(ctx: TaskContext, task: CheckBase) -> Effects:
    changed: list[str] = []
    try:
        if {task.base_sha, task.rules_sha or task.tip} != {task.tip}:
            async with open_mirror(ctx, task.repo) as mirror:
                changed = await _changed(mirror, task, ctx.config.options(OPTIONS, task.repo))
    except (Refused, YamlError) as error:
        for effect in task.given_up(str(error)):
            yield effect
        return
    objection = f"{code(task.base_ref)} has changed {code_listing(changed, limit=3)} since the plan"
    yield Emit(task.ref, BaseChecked(task, f"{objection}. Comment `/terraform plan`" if changed else ""))


async def _changed(mirror: Mirror, task: CheckBase, options: TerraformOptions) -> list[str]:
    planned = (await mirror.merge(task.base_sha, task.head_sha)).commit or task.head_sha
    layout, file = await read_layout(mirror, planned), await read_declarations(mirror, task.base_sha, options)
    paths = await _paths_between(mirror, task.base_sha, task.tip)
    if task.rules_sha not in ("", task.base_sha):  # the plan may have waited long for its lock
        paths |= {FILE} & await _paths_between(mirror, task.rules_sha, task.tip)
    projects = await asyncio.to_thread(Projects, layout, file, task.base_ref, ignored=options.ignored)
    return await asyncio.to_thread(projects.bearing_on, (task.dir, task.workspace), paths)


async def _paths_between(mirror: Mirror, earlier: str, tip: str) -> set[str]:
    """List the files that the base has changed, and those whose changes a forced push has dropped."""
    return await paths_changed(mirror, earlier, tip) | await paths_changed(mirror, tip, earlier)
