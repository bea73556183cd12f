"""What the runner is told to do for a plan or an apply."""

from collections.abc import Mapping
from datetime import timedelta
from importlib.resources import files

from prowbot.api import Config
from prowbot.model.runs import JobKind, RunExtras, RunSpec
from prowbot.plugins.terraform.access import Access
from prowbot.plugins.terraform.options import OPTIONS
from prowbot.plugins.terraform.state_folders import ID_FILE
from prowbot.plugins.terraform.tasks import RunApply, RunPlan
from prowbot.runners.options import RUNNERS

AUTOMATION = {"CHECKPOINT_DISABLE": "1", "TF_IN_AUTOMATION": "1", "TF_INPUT": "0"}
PLAN_GRACE = timedelta(seconds=30)
APPLY_GRACE = timedelta(minutes=10)
NO_LIMIT = timedelta.max


def job_name(verb: str, task: RunPlan | RunApply) -> str:
    return f"terraform {verb} {task.dir} ({task.workspace})"


def spec_of(config: Config, task: RunPlan | RunApply, inputs: Mapping[str, bytes], access: Access) -> RunSpec:
    options, local = config.options(OPTIONS, task.repo), config.options(RUNNERS, "*").local
    verb, flags = ("plan", task.flags) if isinstance(task, RunPlan) else ("apply", ())
    folders = access.state_folders
    if folders:
        inputs = {**inputs, "id": f"{access.repo_id}\n".encode(), "id-file": bytes(folders[0] / ID_FILE)}
    lasting = "/" if local.sandbox == "none" else "\n".join(map(str, folders))
    state = str(folders[0] / task.dir) if folders else ""
    script = files(__package__).joinpath("run.sh").read_text()
    words = ["sh", "-c", script, "sh", verb, options.program, task.dir, task.workspace, lasting, state, *flags]
    return RunSpec(
        id=task.run,
        job=job_name(verb, task),
        kind=JobKind.TERRAFORM,
        cluster=next(iter(local.clusters), "default"),
        # As in Kubernetes, a runner would put a variable's value in place of `$(NAME)`.
        pod_spec={"containers": [{"command": [word.replace("$", "$$") for word in words]}]},
        variables=options.variables | AUTOMATION,
        checkouts=(task.checkout,),
        timeout=options.plan_timeout if verb == "plan" else options.apply_timeout or NO_LIMIT,
        grace_period=PLAN_GRACE if verb == "plan" else APPLY_GRACE,
        provisions=RunExtras(
            inputs=inputs,
            secret_files={name: str(path) for name, path in options.secret_variables.items()},
            readable=(options.program,) if options.program.startswith("/") else (),
            writable=tuple(map(str, sorted(set(folders)))),  # a folder is made and mounted before those inside it
        ),
    )
