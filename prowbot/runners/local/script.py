"""The shell script that becomes the job, once the sandbox and its limits are in place.

The job's environment starts here, so its LD_PRELOAD reaches no program that sets those up.
"""

import re
import shlex
from enum import StrEnum
from pathlib import PurePath

from prowbot.runners.local.command import Command

SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Stage(StrEnum):
    """How far the script got. It reports each on its standard input, which is a pipe to us."""

    ENTERED = "entered"
    IN_FOLDER = "in-folder"
    STARTED = "started"


def start_script(command: Command, folder: PurePath) -> str:
    # Values stay out of process arguments, which other users can see, unless a shell cannot hold their names.
    assignments = {name: f"{name}={value}" for name, value in command.environment.items()}
    exported = [text for name, text in assignments.items() if SHELL_NAME.fullmatch(name)]
    others = [text for name, text in assignments.items() if not SHELL_NAME.fullmatch(name)]
    arguments = ["/usr/bin/env", "--", *others, *command.arguments] if others else command.arguments

    lines = [
        "set -e",
        f"echo {Stage.ENTERED} >&0",
        shlex.join(["mkdir", "-p", str(folder)]),
        shlex.join(["cd", str(folder)]),
        "unset OLDPWD",
        f"echo {Stage.IN_FOLDER} >&0",
        shlex.join(["export", *exported]),
        shlex.join(["command", "-v", "--", command.arguments[0]]) + " >/dev/null",
        f"echo {Stage.STARTED} >&0",
        shlex.join(["exec", *arguments]) + " </dev/null",
    ]
    return "\n".join(lines) + "\n"
