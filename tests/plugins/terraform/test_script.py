import json
import os
import subprocess
from functools import partial
from importlib.resources import files

import pytest

SCRIPT = str(files("prowbot.plugins.terraform") / "run.sh")


@pytest.mark.parametrize(("link", "folder"), [("prod", "prod"), ("main.tf", ".")])
def test_a_symbolic_link_cannot_lead_out_of_the_checkout(tmp_path, link, folder):
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout-2").mkdir()
    (tmp_path / "checkout" / link).symlink_to("../checkout-2")

    command = ["sh", SCRIPT, "plan", "true", folder, "default", "", ""]
    result = subprocess.run(command, cwd=tmp_path / "checkout", capture_output=True, text=True, check=False)

    assert (result.returncode, result.stdout) == (1, f"Error: The symbolic link ./{link} leads out of the checkout.\n")


@pytest.mark.parametrize("has_backend", [False, True])
@pytest.mark.parametrize(
    ("workspace", "file"), [("default", "terraform.tfstate"), ("live", "terraform.tfstate.d/live/terraform.tfstate")]
)
def test_a_project_that_was_applied_needs_its_local_state(tmp_path, has_backend, workspace, file):
    state, program = tmp_path / "the state", tmp_path / "program"
    config = {"path": f"{state}/terraform.tfstate", "workspace_dir": f"{state}/terraform.tfstate.d"}
    backend = json.dumps({"backend": {"type": "local", "config": config}}, indent=4)
    init = f"mkdir -p .terraform; echo '{backend}' >.terraform/terraform.tfstate"
    program.write_text(f"#!/bin/sh\n{init if has_backend else ''}\n")
    program.chmod(0o755)
    (tmp_path / "applied").touch()
    folders = {"PATH": os.defpath, "INPUTS": tmp_path, "ARTIFACTS": tmp_path}
    command = ["sh", SCRIPT, "plan", program, ".", workspace, f"{state}/", state]
    plan = partial(subprocess.run, command, cwd=tmp_path, env=folders, capture_output=True, text=True)

    refused = plan()
    assert (refused.returncode, f"this machine has no {state / file}." in refused.stdout) == (1, True)

    (state / file).parent.mkdir(parents=True)
    (state / file).touch()
    assert plan().returncode == 0
