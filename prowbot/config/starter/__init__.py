"""The config that a new project starts from, and the placeholder in it."""

from importlib.resources import files
from pathlib import Path

PLACEHOLDER = "your-org"
FILES = ("plugins.yaml", "prowbot.yaml")


def starter_files() -> dict[str, bytes]:
    return {name: files(__name__).joinpath(name).read_bytes() for name in FILES}


def with_placeholder(folder: Path) -> dict[Path, bytes]:
    """The files that still have it, with their content."""
    contents = {path: path.read_bytes() for name in FILES if (path := folder / name).is_file()}
    return {path: content for path, content in contents.items() if PLACEHOLDER.encode() in content}
