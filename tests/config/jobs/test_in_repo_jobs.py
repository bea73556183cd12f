import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prowbot.config.jobs import in_repo

SPEC = "spec: {containers: [{command: [make]}]}"
CONFIG = f"""
    in_repo_config:
      enabled: {{acme: true, acme/closed: false}}
      allowed_clusters: {{acme/app: [big]}}
    presets: [{{env: [{{name: CENTRAL}}]}}]
    presubmits:
      acme/app: [{{name: central, {SPEC}}}]
    """


@pytest.fixture
def jobs(load):
    return load(config=CONFIG).jobs


def presubmit(name, keys=""):
    return f"presubmits:\n- {{name: {name}, {SPEC}, {keys}}}\n".encode()


def names(found):
    return [job.name for job in found.presubmits]


def many(count, text):
    return ", ".join(text.replace("#", str(number)) for number in range(count))


def test_the_narrowest_switch_wins(jobs):
    assert [jobs.reads_in_repo(repo) for repo in ("Acme/App", "acme/closed", "other/app")] == [True, False, False]
    assert names(jobs.with_in_repo("acme/closed", {".prow.yaml": presubmit("own")})) == []


def test_own_jobs_join_the_central_ones_and_get_both_kinds_of_preset(jobs):
    content = presubmit("own", "cluster: big") + b"presets: [{env: [{name: OWN}]}]"

    found = jobs.with_in_repo("acme/app", {".prow.yaml": content})

    assert (names(found), found.problems) == (["central", "own"], ())
    assert [job.pod_spec["containers"][0]["env"] for job in found.presubmits] == [
        [{"name": "CENTRAL"}],
        [{"name": "CENTRAL"}, {"name": "OWN"}],
    ]


def test_the_directory_wins(jobs):
    files = {".prow.yaml": presubmit("file"), ".prow/a/b.yml": presubmit("folder"), ".prow/README.md": b"["}

    assert names(jobs.with_in_repo("acme/app", files)) == ["central", "folder"]


def test_a_typo_is_only_a_warning(jobs):
    found = jobs.with_in_repo("acme/app", {".prow.yaml": presubmit("own", "optionl: true")})

    assert names(found) == ["central", "own"]
    assert "did you mean `optional`?" in found.warnings[0].message


FAULTS = {
    "name `central` is already used": presubmit("central"),
    "context `central` is already used": presubmit("own", "context: central"),
    "`secret` is not among": presubmit("own", "cluster: secret"),
    "inside the workspace": presubmit("own", "path_alias: ../x"),
    "invalid YAML": b"presubmits: [",
    "not UTF-8": b"\xff",
    "expected a list": b"presubmits: {acme/app: []}",
    "1,000,000 bytes": b"#" * (in_repo.MAX_BYTES + 1),
    "500 jobs": f"presubmits: [{many(501, '{name: j#}')}]".encode(),
    "200 presets": f"presets: [{many(201, '{}')}]".encode(),
    "aliases expand": f"prow_ignored: [&a [{many(500, 'x')}], {many(500, '*a')}]".encode(),
    "presets spelt out": (
        f"presets: [{{env: [{many(1000, '{name: V#}')}]}}]\npresubmits: [{many(100, f'{{name: j#, {SPEC}}}')}]"
    ).encode(),
    "2,000 regular expressions": presubmit("own", f"branches: [{many(2001, 'a')}]"),
    "50 branches": presubmit("own", f"branches: [{many(51, 'a')}]"),
    "4,000 characters": presubmit("own", f"run_if_changed: {'a' * 4001}"),
    "instructions": presubmit("own", "branches: [" + many(600, "'a{1000}'") + "]"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_leaves_only_the_central_jobs(jobs, message):
    found = jobs.with_in_repo("acme/app", {".prow/bad.yaml": FAULTS[message], ".prow/good.yaml": presubmit("good")})

    (problem,) = found.problems
    assert (names(found), problem.file) == (["central"], ".prow/bad.yaml")
    assert message in problem.message


def test_the_number_of_files_is_limited(jobs):
    found = jobs.with_in_repo("acme/app", {f".prow/{number}.yaml": b"" for number in range(201)})

    assert [problem.message for problem in found.problems] == ["in-repo config may have at most 200 files"]


def test_no_shape_of_value_raises(jobs):
    keys = st.sampled_from(["name", "containers", "env", "volumes", "org", "repo", "timeout", "value"])
    values = st.recursive(
        st.sampled_from(["x", "1", "true", "null", "''", "'('", "9" * 30]),
        lambda inner: st.builds("[{}]".format, inner) | st.builds("{{{}: {}}}".format, keys, inner),
    )
    fields = st.sampled_from(["spec", "labels", "branches", "trigger", "extra_refs", "decoration_config", "cluster"])

    @settings(max_examples=200, derandomize=True, deadline=None, database=None)
    @given(fields, values)
    def check(field, value):
        found = jobs.with_in_repo("acme/app", {".prow.yaml": presubmit("own", f"{field}: {value}")})

        assert names(found) == (["central"] if found.problems else ["central", "own"])

    check()
