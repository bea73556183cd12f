"""A run to try, and an output that remembers."""

from datetime import timedelta
from uuid import uuid4

from prowbot.model.runs import Checkout, JobKind, RunSpec

CONTAINER = {"image": "python", "command": ["make", "test"]}


def git_url(repo):
    return f"https://github.test/{repo}.git"


def run_spec(container=(), pod=(), **changes):
    fields = {
        "id": str(uuid4()),
        "job": "unit",
        "kind": JobKind.PRESUBMIT,
        "pod_spec": {"containers": [CONTAINER | dict(container)], **dict(pod)},
        "variables": {"JOB_NAME": "unit"},
        "timeout": timedelta(hours=1),
        "grace_period": timedelta(seconds=15),
    }
    return RunSpec(**fields | changes)


def decorated(**changes):
    return run_spec(**{"decorate": True, "checkouts": (Checkout(repo="acme/api", base_ref="main"),)} | changes)


class Recording:
    """Like the real output, it masks only what comes after `hide`."""

    def __init__(self):
        self.text = ""
        self.files = {}
        self._hidden = []

    def hide(self, secret):
        self._hidden.append(secret)

    async def log(self, data):
        for secret in self._hidden:
            data = data.replace(secret, b"***")
        self.text += data.decode()

    async def artifact(self, path, chunks):
        self.files[path] = b"".join([chunk async for chunk in chunks])
