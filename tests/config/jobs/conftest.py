import textwrap

import pytest

from prowbot.config import ConfigError, load_config


@pytest.fixture
def load(tmp_path):
    def load(jobs="", config="", files=None):
        for name, text in {"jobs/jobs.yaml": jobs, "config.yaml": config, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return load_config(tmp_path, [], [])

    return load


@pytest.fixture
def errors(load):
    def errors(*args, **kwargs):
        with pytest.raises(ConfigError) as failure:
            load(*args, **kwargs)
        return [str(problem) for problem in failure.value.problems]

    return errors


@pytest.fixture
def one_job(load):
    """Loads the job `unit` of acme/app. Its further keys start on line 5, or on line 4 for a periodic."""

    def one_job(keys="", kind="presubmits", config="", spec="{containers: [{command: [make]}]}"):
        head = f"{kind}:\n" if kind == "periodics" else f"{kind}:\n  acme/app:\n"
        text = f"{head}  - name: unit\n    spec: {spec}\n{textwrap.indent(keys, '    ')}"
        jobs = load(text, config).jobs
        (job,) = jobs.presubmits("Acme/App") + jobs.postsubmits("ACME/app") + jobs.periodics
        return job

    return one_job
