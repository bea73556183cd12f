"""A label that says not to merge, or a slip in the config, merges nothing and says why."""

import pytest
import yaml

from prowbot.engine.plugin.registry import PluginRegistry
from prowbot.plugins import load_plugins
from prowbot.plugins.merge.config.options import TIDE
from prowbot.plugins.merge.config.typos import find_typos
from tests.plugins.jobs.runs.jobs import job
from tests.plugins.merge.tide.conftest import QUERY

READY = "/lgtm\n/approve"


@pytest.fixture
def load(tmp_path):
    def load(config, **files):
        for name, text in {"config": config, **files}.items():
            (tmp_path / f"{name}.yaml").write_text(text if isinstance(text, str) else yaml.safe_dump(text))
        return PluginRegistry(load_plugins()).load_config(tmp_path)

    return load


async def test_every_do_not_merge_label_blocks_unless_it_is_exempt(queue, tide, repo, erin, alice):
    await queue(non_blocking_labels=["do-not-merge/docs"])
    pull = await erin.open_pull(repo)
    await alice.label(pull, "Do-Not-Merge/legal", "do-not-merge/docs")
    await alice.comment(pull, READY)
    assert tide(pull) == ("pending", "Not mergeable. It has the label Do-Not-Merge/legal.")

    await alice.unlabel(pull, "Do-Not-Merge/legal")

    assert pull.state == "merged"


@pytest.mark.parametrize(
    ("config", "scope"),
    [
        ("tide: {context_options: {required-context: [e2e]}}", "//"),
        ("tide: {context_options: {must-pass: [e2e]}}", "//"),
        ("tide: {context_options: {acme: {required-contexts: [e2e]}}}", "//"),
        ("tide: {context_options: {orgs: {Acme: {required_context: [e2e]}}}}", "acme//"),
        ("tide: {context_options: {orgs: {repos: {widget: {required-contexts: [e2e]}}}}}", "//"),
        ("tide: {context_options: {orgs: {acme: {repos: {a.js: {branch: {main: {}}}}}}}}", "acme/a.js/"),
        ("tide: {context_options: {orgs: {acme: {repos: {w: {branches: {v1.0: {requird: [a]}}}}}}}}", "acme/w/v1.0"),
        ("tide: {context_options: {orgs: {acme/widget: {required-contexts: [e2e]}}}}", "//"),
        ("tide: {context_options: {orgs: {acme: {repos: {acme/widget: {required-contexts: [e2e]}}}}}}", "acme//"),
        ("{tide: {}, branch-protection: {orgs: {acme: {repos: {acme/widget: {protect: true}}}}}}", "acme//"),
        ("tide: {context-options: {required-contexts: [e2e]}}", "//"),
        ("tide: {required-contexts: [e2e]}", "//"),
        ("tide: {missingLabels: [wip]}", "//"),
        ("tide: {blocker_lable: stop}", "//"),
        ("{tide: {}, context_options: {required-contexts: [e2e]}}", "//"),
        ("{tide: {}, branch_protection: {protect: true}}", "//"),
        ("{tide: {}, presubmit: {acme/widget: []}}", "//"),
        ("{tide: {}, branch-protection: {orgs: {acme: {protected: true}}}}", "acme//"),
        ("{tide: {}, branch-protection: {orgs: {acme: {required_status_checks: {context: [e2e]}}}}}", "acme//"),
        ("tide: {context_options: {optional-context: [lint]}}", None),
        ("tide: {sync_periods: 1m, squash_lable: squash, colour: red}", None),
        ("{tide: {}, branch-protection: {required_signatures: true, enforce_admin: true}}", None),
        ("{tide: {}, x-shared: {repos: [acme/widget]}, dekc: {}}", None),
    ],
)
def test_the_scope_in_which_an_unknown_key_stops_merges(load, config, scope):
    loaded = load(config)

    found = [f"{typo.org}/{typo.repo}/{typo.branch}" for typo in find_typos(loaded.unknown_keys)]

    assert found == ([scope] if scope else [])
    assert sum("NOTHING MERGES" in warning.message for warning in loaded.warnings) == len(found)


@pytest.mark.parametrize("file", ["config", "jobs"])
@pytest.mark.parametrize(
    ("keys", "stops"),
    [
        ({"always_rnu": True}, True),
        ({"alwaysRun": True}, True),
        ({"run_if_change": "^api/"}, True),
        ({"skip-if-only-changed": "^docs/"}, True),
        ({"run_before_merging": True}, True),
        ({"always_run": True, "run_if_change": "^api/"}, False),
        ({"always_rnu": True, "optional": True}, False),
        ({"optinal": True, "brnches": ["main"], "rerun_comand": "/test unit"}, False),
    ],
)
def test_an_unknown_key_that_keeps_a_required_job_from_running(load, file, keys, stops):
    files = {"config": {"tide": {}}, "jobs": {"presets": []}}
    files[file]["presubmits"] = {"Acme/widget": [job("unit", **keys)], "acme/other": [job("unit")]}

    stopping = [warning for warning in load(**files).warnings if "NOTHING MERGES" in warning.message]

    assert [(each.file, "in acme/widget " in each.message) for each in stopping] == [(f"{file}.yaml", True)] * stops


@pytest.mark.parametrize(("key", "scopes"), [("presubmit", ["acme/widget"]), ("postsubmit", [])])
def test_a_misspelt_list_in_a_job_file(load, key, scopes):
    loaded = load({"tide": {}}, jobs={key: {"acme/widget": [job("unit")]}, "presubmit_base": {"decorate": True}})

    assert [typo.scope for typo in find_typos(loaded.unknown_keys)] == scopes


async def test_a_misspelt_job_does_not_let_a_pull_request_merge_untested(queue, tide, repo, bob, alice):
    await queue(job("unit", "false", always_rnu=True))
    pull = await bob.open_pull(repo)

    await alice.comment(pull, READY)

    assert (pull.state, "unknown key always_rnu" in tide(pull)[1]) == ("open", True)


def test_a_slip_in_a_supplemental_file_counts_too(load):
    loaded = load({"tide": {"queries": [QUERY]}}, _prowconfig="tide:\n  contxt_options: {required-contexts: [e2e]}")

    assert [typo.key.place for typo in find_typos(loaded.unknown_keys)] == ["_prowconfig.yaml:2"]


@pytest.mark.parametrize(
    ("key", "stops"), [("missinglabel", True), ("required-contexts", True), ("withoutLabels", True), ("note", False)]
)
def test_an_unknown_key_in_a_query(load, key, stops):
    [query] = load({"tide": {"queries": [QUERY | {key: ["x"]}]}}).options(TIDE, "*").queries

    assert bool(query.typo) is stops


@pytest.mark.parametrize(
    "slip",
    [
        {"queries": [QUERY | {"milstone": "v1"}]},
        {"context_options": {"orgs": {"acme": {"repos": {"widget": {"branches": {"main": {"milstone": "v1"}}}}}}}},
    ],
)
async def test_a_slip_merges_nothing_until_it_is_corrected(queue, bot, tide, repo, erin, alice, slip):
    await queue(tide=slip)
    pull = await erin.open_pull(repo)
    await alice.comment(pull, f"{READY}\n/why")
    assert (pull.state, tide(pull)[0]) == ("open", "error")
    assert "unknown key `milstone`" in bot.reply(pull)

    await queue()
    await bot.wait(minutes=11)

    assert pull.state == "merged"


async def test_a_slip_about_another_branch_stops_nothing(queue, repo, erin, alice):
    branches = {"release": {"required-context": ["e2e"]}}
    await queue(tide={"context_options": {"orgs": {"acme": {"repos": {"widget": {"branches": branches}}}}}})
    pull = await erin.open_pull(repo)

    await alice.comment(pull, READY)

    assert pull.state == "merged"


@pytest.mark.parametrize(
    ("labels", "review", "warns"),
    [
        (["approved"], {}, True),
        (["lgtm,approved"], {}, True),
        (["lgtm", "approved"], {}, False),
        (["approved"], {"acme": {"withdraw_approval_on_change": True}}, False),
        (["approved"], {"acme/widget": {"withdraw_approval_on_change": True}}, True),
    ],
)
def test_a_query_that_needs_only_approved_gets_a_warning(load, labels, review, warns):
    loaded = load({"tide": {"queries": [{"orgs": ["acme"], "labels": labels}]}}, prowbot={"review": review})

    assert ["outlasts a push" in warning.message for warning in loaded.warnings] == ([True] if warns else [])


def test_the_unknown_fields_of_templates_are_named(load):
    commit = {"title": "{{ .Titel }}", "body": "{{ range .GitHub.Labels.Nodes }}{{ .Name }}{{ .Color }}{{ end }}"}
    report = "{{ if .Spec.Job }}{{ else }}{{ with index .Spec.Refs.Pulls 0 }}{{ $.Spec.Job }}{{ .Sha }}{{end}}{{end}}"
    welcome = {"repos": ["acme"], "message_template": "{{ if not .Org }}{{ .Team }}{{ end }}"}

    loaded = load(
        {"tide": {"merge_commit_template": {"acme": commit}}, "plank": {"report_templates": {"*": report}}},
        plugins={"welcome": [welcome]},
    )

    assert [warning.message.split("`")[1] for warning in loaded.warnings] == [".Team", ".Sha", ".Color", ".Titel"]


async def test_a_commit_template_has_the_github_fields(queue, repo, erin, alice):
    body = (
        "{{ with .GitHub }}{{ .Author.Login }} {{ .Repository.Owner.Login }} {{ .BaseRef.Prefix }}{{ .BaseRef.Name }}"
        "{{ range .Labels.Nodes }} {{ .Name }}{{ end }}{{ if .Milestone }} in{{ end }}{{ .Milestone.Title }}{{ end }}"
    )
    await queue(tide={"merge_commit_template": {"acme": {"title": "{{ .GitHub.Title }}", "body": body}}})
    pull = await erin.open_pull(repo)

    await alice.comment(pull, READY)

    assert repo.log()[0].message.strip() == "Make it better\n\nerin acme refs/heads/main approved lgtm"


async def test_a_template_that_cannot_be_filled_in_parks_the_pull_request(queue, bot, repo, erin, alice):
    await queue(tide={"merge_commit_template": {"acme": {"title": "{{ .Titel }}"}}})
    pull = await erin.open_pull(repo)

    await alice.comment(pull, READY)

    assert pull.state == "open"
    assert "there is no field" in bot.topic(pull, "merge").body
