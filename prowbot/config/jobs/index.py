"""All the jobs of a config, by repository."""

from collections.abc import Iterable, Mapping, Sequence

from prowbot.config.jobs.defaults import Defaults
from prowbot.config.jobs.in_repo import InRepo, read_in_repo
from prowbot.config.jobs.job import Job
from prowbot.config.jobs.presets import Preset
from prowbot.config.scopes import for_repo
from prowbot.formats.templates import Template
from prowbot.model.runs import JobKind


class Jobs:
    def __init__(
        self, jobs: Sequence[Job], defaults: Defaults, presets: Sequence[Preset], places: Iterable[str] = ()
    ) -> None:
        lists: dict[tuple[JobKind, str], list[Job]] = {}
        for job in jobs:
            lists.setdefault((job.kind, (job.repo or "").lower()), []).append(job)
        self._jobs = {key: tuple(each) for key, each in lists.items()}
        self._places = dict(zip(map(id, jobs), places, strict=False))
        self._defaults = defaults
        self._presets = presets

    @property
    def periodics(self) -> tuple[Job, ...]:
        return self._jobs.get((JobKind.PERIODIC, ""), ())

    @property
    def all(self) -> list[Job]:
        return [job for jobs in self._jobs.values() for job in jobs]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(job.name for job in self.all)

    def presubmits(self, repo: str) -> tuple[Job, ...]:
        return self._jobs.get((JobKind.PRESUBMIT, repo.lower()), ())

    def postsubmits(self, repo: str) -> tuple[Job, ...]:
        return self._jobs.get((JobKind.POSTSUBMIT, repo.lower()), ())

    def place_of(self, job: Job) -> str:
        """FILE:LINE, for a job of the config folder."""
        return self._places.get(id(job), "")

    def report_template(self, repo: str) -> Template | None:
        plank = self._defaults.plank
        return [plank.report_template, *for_repo(plank.report_templates, repo)][-1]

    def capacity_of(self, queue: str) -> int:
        """How many runs of a job queue may be under way at once. A negative number means any."""
        return self._defaults.plank.job_queue_capacities.get(queue, 1)

    def reads_in_repo(self, repo: str) -> bool:
        return self._defaults.reads_in_repo(repo)

    def may_have_presubmits(self, repo: str) -> bool:
        return bool(self.presubmits(repo)) or self.reads_in_repo(repo)

    def with_in_repo(self, repo: str, files: Mapping[str, bytes]) -> InRepo:
        """`files` is by path from the repository's root. They count only if `in_repo_config` is on for it."""
        central = self.presubmits(repo) + self.postsubmits(repo)
        return read_in_repo(repo, files if self.reads_in_repo(repo) else {}, central, self._defaults, self._presets)
