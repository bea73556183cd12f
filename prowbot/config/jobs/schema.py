"""Models of jobs as Prow's files write them, and of config.yaml's defaults for all jobs."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from prowbot.config.jobs.job import DEFAULT_GRACE_PERIOD, DEFAULT_TIMEOUT, RerunAuth, TeamSlug
from prowbot.config.jobs.pods import Pod
from prowbot.config.jobs.reading import ProwModel
from prowbot.config.scopes import EVERYWHERE, ByScope, for_repo, scopes_of
from prowbot.formats.durations import Duration, parse_duration
from prowbot.formats.templates import Template

MAX_NAME_LENGTH = 255

Count = Annotated[int, Field(ge=0, lt=2**31)]


def _job_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-][A-Za-z0-9._/-]*", name):
        raise ValueError("may hold only letters, digits, `-`, `.` and `_`")
    return name


def _within_workspace(path: str) -> str:
    steps = set(path.lower().split("/"))
    if path and (path[0] in "/-" or steps & {"..", ".git"} or steps <= {"", "."} or not path.isprintable()):
        raise ValueError("must be a path inside the workspace, such as `example.com/tools`, without `..` or `.git`")
    return path


def _no_option(text: str) -> str:
    if text.startswith("-") or not text.isprintable():
        raise ValueError("cannot start with `-` or hold a control character")
    return text


def _nanoseconds_or_duration(value: object) -> timedelta:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value):
        return timedelta(microseconds=int(value) / 1000)
    return parse_duration(value)


Folder = Annotated[str, AfterValidator(_within_workspace)]
GitWord = Annotated[str, AfterValidator(_no_option)]
Limit = Annotated[timedelta, BeforeValidator(_nanoseconds_or_duration)]


class Decoration(ProwModel):
    other_keys = """
        utility_images resources gcs_configuration gcs_credentials_secret s3_credentials_secret
        default_service_account_name ssh_key_secrets ssh_host_fingerprints cookiefile_secret oauth_token_secret
        github_api_endpoints github_app_id github_app_private_key_secret censor_secrets censoring_options
        upload_ignores_interrupts set_limit_equals_memory_request default_memory_request pod_pending_timeout
        pod_running_timeout pod_unscheduled_timeout run_as_user run_as_group fs_group blobless_fetch
        scheduling_options sparse_checkout_files
    """

    timeout: Limit | None = None
    grace_period: Limit | None = None
    skip_cloning: bool | None = None


class _Cloning(ProwModel):
    path_alias: Folder = ""
    clone_uri: GitWord = ""
    clone_depth: Annotated[int, Field(lt=2**31), AfterValidator(lambda depth: max(depth, 0))] = 0
    skip_submodules: bool = False


class ExtraPull(ProwModel):
    other_keys = "author title ref head_ref link commit_link author_link"

    number: Count
    sha: GitWord = ""


class ExtraRef(_Cloning):
    other_keys = "repo_link base_link skip_fetch_head blobless_fetch sparse_checkout_files auxiliary"

    org: Annotated[Folder, Field(min_length=1)]
    repo: Annotated[Folder, Field(min_length=1)]
    base_ref: GitWord = ""
    base_sha: GitWord = ""
    pulls: tuple[ExtraPull, ...] = ()
    workdir: bool = False


class WrittenTeamSlug(TeamSlug, ProwModel):  # pydantic takes the last base's config
    pass


class WrittenRerunAuth(RerunAuth, ProwModel):
    github_team_slugs: tuple[WrittenTeamSlug, ...] = ()


class WrittenJob(_Cloning):
    other_keys = """
        namespace pipeline_run_spec tekton_pipeline_run_spec reporter_config prowjob_defaults skip_fetch_head
        jenkins_spec tags
    """

    name: Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_job_name)]
    agent: str = ""
    cluster: str = ""
    spec: Pod | None = None
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    max_concurrency: Count = 0
    job_queue_name: Annotated[GitWord, Field(max_length=MAX_NAME_LENGTH)] = ""
    error_on_eviction: bool = False
    decorate: bool | None = None
    decoration_config: Decoration = Decoration()
    extra_refs: tuple[ExtraRef, ...] = ()
    hidden: bool = False
    rerun_auth_config: WrittenRerunAuth | None = None


class Postsubmit(WrittenJob):
    branches: tuple[str, ...] = ()
    skip_branches: tuple[str, ...] = ()
    always_run: bool | None = None
    run_if_changed: str = ""
    skip_if_only_changed: str = ""
    context: Annotated[str, Field(max_length=MAX_NAME_LENGTH)] = ""
    skip_report: bool = False


class Presubmit(Postsubmit):
    optional: bool = False
    run_before_merge: bool = False
    trigger: str = ""
    rerun_command: str = ""


class Retry(ProwModel):
    attempts: Count = 0
    interval: Duration = timedelta(0)
    run_all: bool = False


class Periodic(WrittenJob):
    interval: Duration | None = None
    minimum_interval: Duration | None = None
    cron: str = ""
    retry: Retry = Retry()


class _DecorationEntry(ProwModel):
    repo: str = ""
    cluster: str = ""
    config: Decoration = Decoration()

    def covers(self, repo: str, cluster: str) -> bool:
        return self.repo.lower() in ("", *scopes_of(repo)) and self.cluster in ("", EVERYWHERE, cluster)


class _Plank(ProwModel):
    other_keys = """
        job_url_template max_concurrency max_goroutines pod_pending_timeout
        pod_unscheduled_timeout job_url_prefix_config job_url_prefix_disable_append_storage_provider
        build_cluster_status_file allow_cancellations
    """

    default_decoration_configs: ByScope[Decoration] = {}
    default_decoration_config_entries: tuple[_DecorationEntry, ...] = ()
    report_template: Template | None = None
    report_templates: ByScope[Template] = {}
    pod_running_timeout: Duration = timedelta(hours=48)
    job_queue_capacities: Mapping[str, int] = {}
    max_revivals: int | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.default_decoration_configs and self.default_decoration_config_entries:
            raise ValueError("set `default_decoration_configs` or `default_decoration_config_entries`, not both")
        return self


class _InRepoConfig(ProwModel):
    enabled: ByScope[bool] = {}
    allowed_clusters: ByScope[tuple[str, ...]] = {}


class Defaults(ProwModel):
    decorate_all_jobs: bool = False
    plank: _Plank = _Plank()
    in_repo_config: _InRepoConfig = _InRepoConfig()

    def decorations(self, repo: str, cluster: str) -> list[Decoration]:
        """Return the defaults for a decorated job, weakest first."""
        entries = self.plank.default_decoration_config_entries
        by_scope = for_repo(self.plank.default_decoration_configs, repo)
        return [*by_scope, *(entry.config for entry in entries if entry.covers(repo, cluster))]

    def limits(self, own: Decoration, decorate: bool, repo: str, cluster: str) -> tuple[timedelta, timedelta, bool]:
        """Return the timeout, the grace period, and whether to skip the checkout."""
        timeout = DEFAULT_TIMEOUT if decorate else self.plank.pod_running_timeout
        grace_period, skip_cloning = DEFAULT_GRACE_PERIOD, False
        for layer in [*self.decorations(repo, cluster), own] if decorate else [own]:
            timeout = layer.timeout or timeout
            grace_period = layer.grace_period or grace_period
            skip_cloning = skip_cloning if layer.skip_cloning is None else layer.skip_cloning
        return timeout, grace_period, skip_cloning

    def reads_in_repo(self, repo: str) -> bool:
        return next(reversed(for_repo(self.in_repo_config.enabled, repo)), False)

    def allowed_clusters(self, repo: str) -> frozenset[str]:
        """As in Prow, the lists of the repository, its org and `*` add up, and `*` has `default` unless it is set."""
        by_scope = self.in_repo_config.allowed_clusters
        named = frozenset(cluster for clusters in for_repo(by_scope, repo) for cluster in clusters)
        return named if EVERYWHERE in by_scope else named | {"default"}
