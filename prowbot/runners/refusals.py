"""Finds the configured jobs that the local runner would refuse, so that the operator is warned before any run."""

from prowbot.config import Config
from prowbot.config.jobs import Job
from prowbot.runners import CannotRun
from prowbot.runners.local.pod import check_agent_and_cluster, check_host, read_pod
from prowbot.runners.options import RUNNERS


def describe_refused_jobs(config: Config) -> list[str]:
    """Describe the refused jobs, once for each cause: how many there are, the first of them, and what to do."""
    options = config.options(RUNNERS, "*")
    by_cause: dict[str, list[tuple[Job, str]]] = {}
    for job in config.jobs.all:
        if options.runner_for(job.home, job.name) != "local":
            continue
        try:
            check_agent_and_cluster(job.agent, job.cluster, options.local)
            check_host(read_pod(job.pod_spec), options.local)
        except CannotRun as refusal:
            cause = str(refusal).partition(". ")[0]
            by_cause.setdefault(cause, []).append((job, str(refusal)))

    descriptions = []
    for (job, reason), *others in by_cause.values():
        more = f" and {len(others):,} more like it" if others else ""
        descriptions.append(f"the job `{job.name}` ({config.jobs.place_of(job)}){more}. {reason}")
    return descriptions
