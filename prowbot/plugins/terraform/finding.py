"""The slow part of knowing a pull request's projects: merging it onto its base, and reading the result."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from prowbot.engine.errands import Harmless, ItemErrand, Tell, Tiding, Tidings, Workshop
from prowbot.formats.yaml import YamlError
from prowbot.git import Mirror
from prowbot.model.errors import Refused
from prowbot.model.events import Event
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.mirroring import GIT, open_mirror
from prowbot.plugins.terraform.arguments import BadArguments, Wish
from prowbot.plugins.terraform.atlantis_yaml import FILE, MAX_BYTES, AtlantisYaml, read_atlantis_yaml
from prowbot.plugins.terraform.layout import CODE, Layout, folder_of, is_terraform
from prowbot.plugins.terraform.projects import MAX_PROJECTS, Project, Projects

MAX_CODE_FILES = 20_000
MAX_CODE_BYTES = 64 << 20


@dataclass(frozen=True, slots=True, kw_only=True)
class FindProjects(Harmless, ItemErrand):
    revision: int
    head_sha: str
    base_ref: str
    autoplan: bool = False
    wish: Wish | None = None  # of a `plan` command
    asked_by: str | None = None

    crew = GIT

    @property
    def lane(self) -> str:
        return f"{self.ref} terraform"

    def given_up(self, cause: str) -> Sequence[Tiding]:
        return [Tell(self.ref, ProjectsFound(request=self, obstacle=_unreadable(cause)))]


@dataclass(frozen=True, slots=True, kw_only=True)
class ProjectsFound(Event):
    request: FindProjects
    changed: tuple[Project, ...] = ()
    meant: tuple[Project, ...] = ()  # by the wish
    deleted: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()  # keys of atlantis.yaml
    undeclared: tuple[str, ...] = ()  # directories with changes that none of its projects covers
    empty: tuple[str, ...] = ()  # directories that it declares, and that have no code
    refusal: str = ""  # of the wish
    obstacle: str = ""  # nothing can be planned


async def find_projects(shop: Workshop, errand: FindProjects) -> Tidings:
    try:
        async with open_mirror(shop, errand.ref.repo) as mirror:
            found = await _find(mirror, errand)
    except Refused as refusal:
        found = ProjectsFound(request=errand, obstacle=_unreadable(str(refusal)))
    except YamlError as error:
        where = f"`{FILE}` on {code(errand.base_ref)}, line {error.line or 1}"
        found = ProjectsFound(request=errand, obstacle=f"There is a fault in {where}: {code(error.message, 300)}.")
    yield Tell(errand.ref, found)


async def read_declarations(mirror: Mirror, commit: str) -> AtlantisYaml:
    files = await mirror.read_files(commit, FILE, max_files=1, max_bytes=MAX_BYTES)
    return await asyncio.to_thread(read_atlantis_yaml, files[FILE]) if FILE in files else AtlantisYaml()


async def read_layout(mirror: Mirror, commit: str) -> Layout:
    files, links = await mirror.read_by_ending(commit, CODE, max_files=MAX_CODE_FILES, max_bytes=MAX_CODE_BYTES)
    return await asyncio.to_thread(Layout, files, links)


async def paths_changed(mirror: Mirror, base: str, head: str) -> set[str]:
    return {path for file in await mirror.changed_files(base, head) for path in (file.path, file.previous_path) if path}


async def _find(mirror: Mirror, errand: FindProjects) -> ProjectsFound:
    found = ProjectsFound(request=errand)
    await mirror.fetch_ahead(errand.ref.number, errand.base_ref)
    if not (base := await mirror.fetch_branch(errand.base_ref)):
        return replace(found, obstacle=f"The base branch {code(errand.base_ref)} is gone.")
    await mirror.fetch_pull(errand.ref.number)
    paths = await paths_changed(mirror, base, errand.head_sha)
    if paths == {FILE} and not errand.wish:  # so that a broken one can be mended
        return found
    file = await read_declarations(mirror, base)
    if not (errand.wish or file.projects or any(map(is_terraform, paths))):
        return found

    merge = await mirror.merge(base, errand.head_sha)
    layout = await read_layout(mirror, merge.commit or errand.head_sha)
    projects = Projects(layout, file, errand.base_ref)
    changed = tuple(await asyncio.to_thread(projects.changed_by, paths))
    if not merge.commit and (changed or errand.wish):
        where = f" in {code_listing(merge.conflicts)}" if merge.conflicts else ""
        return replace(found, obstacle=f"This conflicts with {code(errand.base_ref)}{where}. Rebase it.")
    if len(changed) > MAX_PROJECTS:
        return replace(
            found, obstacle=f"This changes {len(changed):,} projects; the limit is {MAX_PROJECTS}. Split it."
        )

    if emptied := {folder_of(path) for path in paths if path.endswith(CODE)} - layout.folders:
        were_projects = {each.dir for each in file.projects} or (await read_layout(mirror, base)).roots
        found = replace(found, deleted=tuple(sorted(emptied & were_projects)))
    found = replace(found, changed=changed, lacking=file.lacking)
    if undeclared := await asyncio.to_thread(projects.undeclared, paths):
        found = replace(found, undeclared=tuple(undeclared), empty=tuple(projects.empty))
    if not errand.wish:
        return found
    try:
        return replace(found, meant=changed if errand.wish.is_for_all else tuple(projects.meant_by(errand.wish)))
    except BadArguments as fault:
        return replace(found, refusal=str(fault))


def _unreadable(cause: str) -> str:
    return f"The projects could not be read: {code(cause, 300)}."
