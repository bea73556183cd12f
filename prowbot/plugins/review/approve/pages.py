"""The panel on a pull request's page that shows its files as a tree, with who has approved each and who can."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from prowbot.api import Item, PageRequest, Pages, View
from prowbot.owners import Area, Coverage
from prowbot.plugins.review.approve.verdict import VerdictRow

MAX_FILES = 20  # files listed for a folder whose files all have the same approval status
MAX_DEPTH = 12  # deeper folders are not split further; their files are listed by path

pages = Pages(__package__)


@dataclass(frozen=True, slots=True)
class TreeNode:
    """A file or a folder. A folder whose files all belong to one area shows that area's status once."""

    path: str
    name: str
    area: Area | None  # None for a folder whose files differ
    files: int
    satisfied: bool
    children: tuple["TreeNode", ...] = ()
    sample: tuple[str, ...] = ()  # some of the files below a folder that has an area


@pages.panel(order=20)
async def files(request: PageRequest, item: Item) -> View | None:
    for row in await request.records(VerdictRow, item.ref):
        verdict = row.verdict
        return View("files.html", verdict=verdict, merged_at=row.merged_at, tree=tree_of(verdict.coverage))
    return None


def tree_of(coverage: Coverage) -> list[TreeNode]:
    files = ((path, area) for area in coverage.areas for path in area.files)
    return _nodes("", sorted(files, key=lambda file: file[0]), 0)


def _nodes(prefix: str, files: Sequence[tuple[str, Area]], depth: int) -> list[TreeNode]:
    folders, direct = defaultdict(list), defaultdict(list)
    for path, area in files:
        name, slash, _ = path.removeprefix(prefix).partition("/")
        if slash and depth < MAX_DEPTH:
            folders[name].append((path, area))
        else:
            direct[id(area)].append((path, area))

    nodes = [_folder(prefix, inside, depth) for inside in folders.values()]
    for alike in direct.values():
        names = [path.removeprefix(prefix) for path, _ in alike]
        path, area = alike[0]
        if len(alike) > MAX_FILES:
            nodes.append(TreeNode(path, "*", area, len(alike), area.satisfied, sample=tuple(names[:MAX_FILES])))
        else:
            nodes += [TreeNode(prefix + name, name, area, 1, area.satisfied) for name in names]
    return nodes


def _folder(prefix: str, files: Sequence[tuple[str, Area]], depth: int) -> TreeNode:
    path = posixpath.commonpath([posixpath.dirname(file) for file, _ in (files[0], files[-1])]) + "/"
    name, area = path.removeprefix(prefix), files[0][1]
    if all(other is area for _, other in files):
        sample = tuple(file.removeprefix(path) for file, _ in files[:MAX_FILES])
        return TreeNode(path, name, area, len(files), area.satisfied, sample=sample)
    children = tuple(_nodes(path, files, depth + 1))
    return TreeNode(path, name, None, len(files), all(child.satisfied for child in children), children)
