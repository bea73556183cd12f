"""Says which jobs and checks a branch's pull requests need, by the config in force and by GitHub's own rules.

The merge queue, `/skip`, `/override`, retests and the pages all go by this. What was required when a job ran does not
count.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial

from prowbot.config import Config
from prowbot.config.jobs import Job
from prowbot.engine.plugin.context import Context, fact
from prowbot.engine.state.cache import Cache
from prowbot.github import Reader
from prowbot.model.checks import Check, CheckState, MergeRules, Source
from prowbot.plugins.merge.merging.policy import ContextPolicy, context_policy
from prowbot.plugins.merge.merging.settings import CONTEXT

MAX_AGE = timedelta(minutes=10)  # of our copy of what GitHub requires
NO_RULES = MergeRules()


@dataclass(frozen=True)
class Requirements:
    policy: ContextPolicy
    jobs: tuple[Job, ...] = ()  # the branch's presubmits
    by_github: MergeRules = NO_RULES

    @classmethod
    def of(cls, config: Config, repo: str, branch: str, by_github: MergeRules = NO_RULES) -> "Requirements":
        return cls(context_policy(config, repo, branch), presubmits_of(config, repo, branch), by_github)

    @cached_property
    def demanded(self) -> frozenset[str]:
        """The checks that must exist and pass, whatever the changes."""
        manual = {job.context for job in self.jobs if job.required and job.is_manual}
        by_hand = manual if self.policy.requires_manual_jobs else set()
        return (self.policy.required | self.by_github.required | by_hand) - {CONTEXT}

    def must_pass(self, name: str, by_default: bool) -> bool:
        """Whether a result of this name blocks a merge until it passes. `by_default` holds if no rule names it."""
        if name in self.demanded or name in self.policy.required_if_present:
            return True
        return by_default and not self.policy.is_optional(name)

    def requires(self, job: Job) -> bool:
        return not job.skip_report and self.must_pass(job.context, job.required)

    def calls_for(self, job: Job, paths: Collection[str] | None) -> bool:
        """Whether a pull request that changes these paths is not ready until the job has run and passed."""
        return self.requires(job) and job.is_automatic(paths)

    def unmet(self, checks: Sequence[Check], runs_jobs: bool) -> Iterator[Check]:
        """Return the checks from other systems that block a merge.

        Where the bot runs the jobs (`runs_jobs`), an optional job does not excuse another system's check of its name.
        """
        of_jobs = {job.context: job.required for job in self.jobs if job.required or not runs_jobs}

        def counts(check: Check) -> bool:
            by_default = of_jobs.get(check.name, not self.policy.skip_unknown)
            if check.source is Source.WORKFLOW:
                jobs = [job for job in checks if job.is_job_of(check)]
                if check.state is CheckState.PENDING:
                    by_default = True  # a job that it has yet to start may be required
                elif any(job.state is CheckState.FAILED for job in jobs):
                    by_default = False  # its failed jobs are judged instead, and may be optional
                elif any(map(counts, jobs)):
                    by_default = True  # a job that passed may hide a failed one of the same name
            return self.must_pass(check.name, by_default)

        return (check for check in checks if check.state is not CheckState.PASSED and counts(check))


def presubmits_of(config: Config, repo: str, branch: str) -> tuple[Job, ...]:
    return tuple(job for job in config.jobs.presubmits(repo) if job.runs_on(branch))


async def requirements_of(ctx: Context) -> Requirements:
    return await read_requirements(ctx.config, ctx.cache, ctx.github, ctx.repo, ctx.pull.base_ref)


async def read_requirements(config: Config, cache: Cache, github: Reader, repo: str, branch: str) -> Requirements:
    read = partial(github.merging.rules, branch)
    return Requirements.of(config, repo, branch, await cache.recent(_key(repo, branch), MergeRules, read, MAX_AGE))


async def known_requirements(config: Config, cache: Cache, repo: str, branch: str) -> Requirements:
    """Make no request: GitHub's rules are included only if they have been read before."""
    return Requirements.of(config, repo, branch, await cache.kept(_key(repo, branch), MergeRules) or NO_RULES)


async def refresh_requirements(ctx: Context) -> None:
    await _refresh(ctx, ctx.pull.base_ref)


@fact
async def _refresh(ctx: Context, branch: str) -> None:
    await ctx.cache.fresh(_key(ctx.repo, branch), MergeRules, partial(ctx.github.merging.rules, branch))


def _key(repo: str, branch: str) -> str:
    return f"merge rules {repo} {branch}"
