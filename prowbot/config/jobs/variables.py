"""The environment variables that Prow gives a job."""

import json
from collections.abc import Sequence
from datetime import timedelta

from prowbot.model.runs import Checkout, JobKind, PullToTest, RunSpec

_OF_RUN = frozenset({"CI", "JOB_NAME", "JOB_TYPE", "PROW_JOB_ID", "BUILD_ID", "BUILD_NUMBER", "JOB_SPEC"})
_OF_BASE = frozenset({"REPO_OWNER", "REPO_NAME", "PULL_BASE_REF", "PULL_BASE_SHA", "PULL_REFS", "SRC_HOST", "SRC_BASE"})
_OF_PULL = frozenset({"PULL_NUMBER", "PULL_PULL_SHA", "PULL_HEAD_REF", "PULL_TITLE"})

RESERVED = {
    JobKind.PERIODIC: _OF_RUN,
    JobKind.POSTSUBMIT: _OF_RUN | _OF_BASE,
    JobKind.PRESUBMIT: _OF_RUN | _OF_BASE | _OF_PULL,
}


def variables_of(
    run: RunSpec, build_id: str, main: Checkout | None, extra_refs: Sequence[Checkout], web_url: str
) -> dict[str, str]:
    is_batch = main is not None and len(main.pulls) > 1
    job_type = "batch" if is_batch else run.kind.value
    decoration = {"timeout": _go_duration(run.timeout), "grace_period": _go_duration(run.grace_period)}
    job_spec = _filled(
        type=job_type,
        job=run.job,
        buildid=build_id,
        prowjobid=run.id,
        refs=main and _describe(main, web_url),
        extra_refs=[_describe(ref, web_url) for ref in extra_refs],
        decoration_config=run.decorate and decoration,
    )
    variables = {
        "CI": "true",
        "JOB_NAME": run.job,
        "JOB_TYPE": job_type,
        "PROW_JOB_ID": run.id,
        "BUILD_ID": build_id,
        "BUILD_NUMBER": build_id,
        "JOB_SPEC": json.dumps(job_spec, separators=(",", ":")),
    }
    if main:
        variables |= _of_base(main)
    if main and len(main.pulls) == 1:
        variables |= _of_pull(main.pulls[0])
    return variables


def _of_base(main: Checkout) -> dict[str, str]:
    owner, _, name = main.repo.partition("/")
    host, _, below = main.path.partition("/")
    base = f"{main.base_ref}:{main.base_sha}" if main.base_sha else main.base_ref
    return {
        "REPO_OWNER": owner,
        "REPO_NAME": name,
        "PULL_BASE_REF": main.base_ref,
        "PULL_BASE_SHA": main.base_sha or "",
        "PULL_REFS": ",".join([base, *(f"{pull.number}:{pull.sha}" for pull in main.pulls)]),
        "SRC_HOST": host,
        "SRC_BASE": below,
    }


def _of_pull(pull: PullToTest) -> dict[str, str]:
    return {
        "PULL_NUMBER": str(pull.number),
        "PULL_PULL_SHA": pull.sha,
        "PULL_HEAD_REF": pull.head_ref,
        "PULL_TITLE": pull.title,
    }


def _describe(ref: Checkout, web_url: str) -> dict[str, object]:
    org, _, name = ref.repo.rpartition("/")
    link = f"{web_url}/{ref.repo}"
    return _filled(
        org=org,
        repo=name,
        repo_link=link,
        base_ref=ref.base_ref,
        base_sha=ref.base_sha,
        base_link=ref.base_sha and f"{link}/commit/{ref.base_sha}",
        pulls=[_describe_pull(pull, link) for pull in ref.pulls],
        path_alias=ref.path_alias,
        workdir=ref.workdir,
        clone_uri=ref.clone_uri,
        skip_submodules=ref.skip_submodules,
        clone_depth=ref.clone_depth,
    )


def _describe_pull(pull: PullToTest, repo_link: str) -> dict[str, object]:
    return {
        "number": pull.number,
        "author": pull.author,
        "sha": pull.sha,
        "title": pull.title,
        "head_ref": pull.head_ref,
        "link": f"{repo_link}/pull/{pull.number}",
    }


def _filled(**values: object) -> dict[str, object]:
    return {key: value for key, value in values.items() if value}


def _go_duration(duration: timedelta) -> str:
    minutes, seconds = divmod(round(duration.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes}m{seconds}s"
    return f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
