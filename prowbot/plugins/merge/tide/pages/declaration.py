"""The merge queue's site, and how its pages name a pool."""

from dataclasses import dataclass
from urllib.parse import quote

from prowbot.dashboard import PageRequest, Pages
from prowbot.dashboard.request import MAX_PARAMETER
from prowbot.engine.shadow.options import is_shadowed
from prowbot.plugins.merge.merging.options import TIDE
from prowbot.plugins.merge.merging.settings import MERGE

pages = Pages(__package__)


@dataclass(frozen=True, slots=True)
class Branch:
    repo: str
    name: str
    has_queue: bool
    status_only: bool
    in_shadow: bool

    @classmethod
    def of(cls, request: PageRequest, repo: str, name: str) -> "Branch":
        if not (0 < len(name) <= MAX_PARAMETER) or "\0" in name:
            raise request.not_found()
        config = request.config
        has_queue = bool(config.options(TIDE, repo).queries_for(repo))
        return cls(repo, name, has_queue, config.options(MERGE, repo).status_only, is_shadowed(config, repo))

    @property
    def link(self) -> str:
        return f"/queue/{self.repo}/{quote(self.name)}"
