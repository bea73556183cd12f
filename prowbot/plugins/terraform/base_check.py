"""Before an apply: has the base branch changed a project since it was planned?"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from prowbot.engine.tasks.task import Harmless, ItemErrand, Tell, Tiding, Tidings, Workshop
from prowbot.formats.yaml import YamlError
from prowbot.git import Mirror
from prowbot.model.errors import Refused
from prowbot.model.events import Event
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.shared.mirroring import GIT, open_mirror
from prowbot.plugins.terraform.atlantis_yaml import FILE
from prowbot.plugins.terraform.finding import paths_changed, read_declarations, read_layout
from prowbot.plugins.terraform.options import OPTIONS, TerraformOptions
from prowbot.plugins.terraform.projects import Projects


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckBase(Harmless, ItemErrand, tag="terraform.check_base"):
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

    crew = GIT

    @property
    def lane(self) -> str:
        return f"{self.ref} terraform"

    def given_up(self, cause: str) -> Sequence[Tiding]:
        return [Tell(self.ref, BaseChecked(self, f"the base branch could not be compared: {code(cause)}"))]


@dataclass(frozen=True, slots=True)
class BaseChecked(Event, tag="terraform.base_checked"):
    request: CheckBase
    objection: str = ""


async def check_base(shop: Workshop, errand: CheckBase) -> Tidings:
    changed: list[str] = []
    try:
        if {errand.base_sha, errand.rules_sha or errand.tip} != {errand.tip}:
            async with open_mirror(shop, errand.repo) as mirror:
                changed = await _changed(mirror, errand, shop.config.options(OPTIONS, errand.repo))
    except (Refused, YamlError) as error:
        for tiding in errand.given_up(str(error)):
            yield tiding
        return
    objection = f"{code(errand.base_ref)} has changed {code_listing(changed, limit=3)} since the plan"
    yield Tell(errand.ref, BaseChecked(errand, f"{objection}. Comment `/terraform plan`" if changed else ""))


async def _changed(mirror: Mirror, errand: CheckBase, options: TerraformOptions) -> list[str]:
    planned = (await mirror.merge(errand.base_sha, errand.head_sha)).commit or errand.head_sha
    layout, file = await read_layout(mirror, planned), await read_declarations(mirror, errand.base_sha, options)
    paths = await _paths_between(mirror, errand.base_sha, errand.tip)
    if errand.rules_sha not in ("", errand.base_sha):  # the plan may have waited long for its lock
        paths |= {FILE} & await _paths_between(mirror, errand.rules_sha, errand.tip)
    projects = await asyncio.to_thread(Projects, layout, file, errand.base_ref, ignored=options.ignored)
    return await asyncio.to_thread(projects.bearing_on, (errand.dir, errand.workspace), paths)


async def _paths_between(mirror: Mirror, earlier: str, tip: str) -> set[str]:
    """List the files that the base has changed, and those whose changes a forced push has dropped."""
    return await paths_changed(mirror, earlier, tip) | await paths_changed(mirror, tip, earlier)
