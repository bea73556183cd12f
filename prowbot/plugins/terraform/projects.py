"""Which projects a pull request changes, and which ones a command means. It does no I/O."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from prowbot.model.markdown import code, code_listing
from prowbot.plugins.terraform.arguments import DEFAULT_WORKSPACE, BadArguments, Wish
from prowbot.plugins.terraform.atlantis_yaml import FILE, AtlantisYaml, Declared
from prowbot.plugins.terraform.globs import matches
from prowbot.plugins.terraform.layout import ROOT, Layout, folder_of, inside, is_terraform

MAX_PROJECTS = 50


@dataclass(frozen=True, slots=True)
class Project:
    dir: str
    workspace: str = DEFAULT_WORKSPACE
    name: str = ""
    autoplan: bool = True
    obstacle: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.dir, self.workspace


class Projects:
    """Those of one commit, for pull requests into one branch."""

    def __init__(self, layout: Layout, file: AtlantisYaml, branch: str) -> None:
        self._layout = layout
        self._file = file
        declared = file.projects or [Declared(dir=root, obstacle=file.obstacle) for root in sorted(layout.roots)]
        declared = [each for each in declared if not each.branch or each.branch.search(branch)]
        self._all = [each for each in declared if each.obstacle or each.dir in layout.folders]
        self.empty = sorted({each.dir for each in declared} - {each.dir for each in self._all})

    def changed_by(self, paths: Collection[str]) -> list[Project]:
        code_paths = [path for path in paths if is_terraform(path)]
        places = self._layout.places(code_paths)

        def is_changed(project: Declared) -> bool:
            if project.when_modified is not None:
                return any(matches(project.when_modified, path) for path in paths)
            is_terragrunt = bool(project.obstacle) and inside(project.dir, "terragrunt.hcl") in paths
            return is_terragrunt or not places.isdisjoint(self._layout.reach(project.dir))

        return _distinct(filter(is_changed, self._all))

    def undeclared(self, paths: Iterable[str]) -> list[str]:
        """The directories whose changes plan nothing because of what atlantis.yaml declares. Deleted ones apart."""
        if not self._file.projects:
            return []
        reach = {place for each in self._all if each.when_modified is None for place in self._layout.reach(each.dir)}
        globs = [each.when_modified for each in self._all if each.when_modified]

        def is_left_out(path: str) -> bool:
            places = self._layout.places([path])
            is_live = not places.isdisjoint(self._layout.folders)
            return is_live and places.isdisjoint(reach) and not any(matches(each, path) for each in globs)

        return sorted({folder_of(path) for path in paths if is_terraform(path) and is_left_out(path)})

    def meant_by(self, wish: Wish) -> list[Project]:
        """For a wish that names something. Raises BadArguments."""
        if self._file.projects:
            if found := _distinct(each for each in self._all if wish.includes(each.dir, each.workspace, each.name)):
                return found
            known = code_listing(dict.fromkeys(each.name or each.dir for each in self._all)) or "none"
            raise BadArguments(f"`{FILE}` on the base branch has no such project. For this branch it has {known}")
        if wish.project:
            raise BadArguments(f"projects get their names in `{FILE}`, and the base branch declares none. Use `-d DIR`")
        if (folder := wish.dir or ROOT) not in self._layout.folders:
            raise BadArguments(f"{code(folder)} is not a directory with Terraform files")
        return [Project(folder, wish.workspace or DEFAULT_WORKSPACE, obstacle=self._file.obstacle)]

    def bearing_on(self, folder: str, paths: Iterable[str]) -> list[str]:
        """The files that may change a project's plan. That takes in templates, scripts and the like."""
        reach = self._layout.reach(folder)
        globs = [each.when_modified for each in self._all if each.dir == folder and each.when_modified]

        def bears(path: str) -> bool:
            is_prose = path.endswith(".md") or path.rpartition("/")[2] == "OWNERS"
            is_within = not is_prose and not reach.isdisjoint(self._layout.places([path]))
            return is_within or path == FILE or any(matches(each, path) for each in globs)

        return sorted(filter(bears, paths))


def _distinct(declared: Iterable[Declared]) -> list[Project]:
    """One for each directory and workspace. Of two that share them, one with an obstacle is never hidden."""
    found: dict[tuple[str, str], Project] = {}
    for each in declared:
        project = Project(each.dir, each.workspace, str(each.name), each.autoplan, each.obstacle)
        if project.key not in found or project.obstacle:
            found[project.key] = project
    return list(found.values())
