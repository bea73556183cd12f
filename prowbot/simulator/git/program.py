"""Runs the real `git`, untouched by this machine's configuration."""

import os
import subprocess


def git(*arguments: str, stdin: bytes = b"", **variables: str) -> subprocess.CompletedProcess[bytes]:
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **variables}
    return subprocess.run(["git", *arguments], input=stdin, env=environment, capture_output=True)
