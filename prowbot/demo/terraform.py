"""The demo's Terraform, where a program for it is installed. No visitor can change the code that it runs."""

import shutil
from pathlib import Path

import yaml

from prowbot.demo.project import REPO, Project

_CODE = 'resource "terraform_data" "cache" {\n  input = { replicas = 3, memory = "2Gi" }\n}\n'


def installed_program() -> str | None:
    found = shutil.which("tofu") or shutil.which("terraform")
    return found and str(Path(found).absolute())


def switch_on(config: Path, state_dir: Path) -> None:
    if not (program := installed_program()):
        return
    plugins = yaml.safe_load((config / "plugins.yaml").read_text())
    plugins["plugins"][REPO] = {"plugins": ["terraform"]}
    (config / "plugins.yaml").write_text(yaml.safe_dump(plugins, sort_keys=False))
    with (config / "prowbot.yaml").open("a") as file:
        yaml.safe_dump({"terraform": {REPO: {"program": program, "state_dir": str(state_dir)}}}, file)


async def terraform_is_planned(project: Project) -> None:
    """Nobody waits for the plan, which ends as the visitor arrives."""
    project.waits_for_jobs = False
    pull = await project.people["erin"].open_pull(
        project.repo, {"infra/main.tf": _CODE}, "Add a cache", "/kind feature"
    )
    project.suggest(pull, "bob", "atlantis apply", "He does not own infra/, and is told who does.")
    project.suggest(pull, "alice", "/approve", "An apply needs an approved pull request.")
    project.suggest(pull, "alice", "atlantis apply", "Apply the saved plan, for real.")
