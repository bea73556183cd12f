"""Which directories of a commit hold Terraform code, and which of them use which as local modules. It does no I/O."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

ROOT = "."
CODE = (".tf", ".tofu", ".tf.json", ".tofu.json")
SETTINGS = (".tfvars", ".tfvars.json", ".terraform.lock.hcl")

# Each branch accepts the end of its line or of the text, so an unclosed construct is scanned only once.
_TOKEN = re.compile(
    r"""
      (?:\#|//)[^\n]*
    | /\*.*?(?:\*/|\Z)
    | <<-?(?P<word>\w{1,80})\r?\n.*?(?:^[ \t]*+(?P=word)[ \t\r]*+$|\Z)
    | (?P<module>^[ \t]*+module[ \t]++"?[\w-]++"?[ \t]*+\{)
    | \bsource[ \t]*+=[ \t]*+"(?P<source>[^"\n]*+)"?
    | "(?:[^"\\\n]|\\.)*+"?
    | (?P<brace>[{}])
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def is_terraform(path: str) -> bool:
    return path.endswith(CODE + SETTINGS)


def folder_of(path: str) -> str:
    return posixpath.dirname(path) or ROOT


def inside(folder: str, path: str) -> str | None:
    """`path`, which is relative to `folder`, from the repository's root. None if it leads out of the repository."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    return None if joined.partition("/")[0] in ("", "..") else joined


class Layout:
    def __init__(self, files: Mapping[str, bytes], links: Mapping[str, str]) -> None:
        """Of the files that end in `CODE`: the content of the regular ones, and the targets of the symbolic links."""
        targets = {path: inside(folder_of(path), target) for path, target in links.items()}
        sources = {path: set(local_sources(path, content)) for path, content in files.items()}
        self.folders = {folder_of(path) for path in (*files, *links)}
        self._modules: dict[str, set[str]] = defaultdict(set)
        self._linked: dict[str, set[str]] = defaultdict(set)
        for path in (*files, *links):
            folder, real = folder_of(path), targets.get(path) or path
            self._modules[folder] |= {inside(folder, source) or folder for source in sources.get(real, ())} - {folder}
            self._linked[folder] |= {real} - {path}

        shared = set(targets.values())
        with_own_code = {folder_of(path) for path in (*files, *links) if path not in shared}
        used = {module for modules in self._modules.values() for module in modules}
        self.roots = {folder for folder in with_own_code - used if "modules" not in folder.split("/")}

    def reach(self, folder: str) -> set[str]:
        """The folder, the local modules that it uses at any depth, and the files that their symbolic links name."""
        found, waiting = {folder}, [folder]
        while waiting:
            new = self._modules.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found.union(*(self._linked.get(each, ()) for each in found))

    def places(self, paths: Iterable[str]) -> set[str]:
        """What these files belong to, to be compared with a `reach`: each itself, and the nearest folder with code."""
        return {place for path in paths for place in (path, self._home(path))}

    def _home(self, path: str) -> str:
        folder = folder_of(path)
        while not path.endswith(CODE) and folder not in self.folders and folder != ROOT:
            folder = folder_of(folder)
        return folder


def local_sources(path: str, content: bytes) -> Iterator[str]:
    """A file that makes no sense has none. Its plan will say what is wrong with it."""
    text = content.decode("utf-8-sig", errors="replace")
    sources = _in_json(text) if path.endswith(".json") else _in_hcl(text)
    return (source for source in sources if source.startswith(("./", "../")))


def _in_hcl(text: str) -> Iterator[str]:
    depth = 0  # within a module block
    for token in _TOKEN.finditer(text):
        if token["module"]:
            depth = 1
        elif token["brace"] and depth:
            depth += 1 if token["brace"] == "{" else -1
        elif token["source"] and depth == 1:
            yield token["source"]


def _in_json(text: str) -> Iterator[str]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return
    for top in _objects(document):
        for modules in _objects(top.get("module")):
            for block in (block for blocks in modules.values() for block in _objects(blocks)):
                if isinstance(source := block.get("source"), str):
                    yield source


def _objects(value: object) -> list[dict[str, object]]:
    """Wherever Terraform's JSON takes an object, it takes a list of them too."""
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
