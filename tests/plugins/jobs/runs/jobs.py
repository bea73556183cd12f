"""Job files, and the pages of their runs."""

from dataclasses import dataclass

import aiohttp
import yaml


def job(name, script="true", env=(), **keys):
    container = {"command": ["sh", "-c", script], "env": list(env)}
    return {"name": name, "decorate": True, "spec": {"containers": [container]}, **keys}


def job_file(presubmits=(), postsubmits=(), periodics=()):
    """For `acme/widget`."""
    lists = {"presubmits": {"acme/widget": presubmits}, "postsubmits": {"acme/widget": postsubmits}}
    return yaml.safe_dump(lists | {"periodics": periodics})


@dataclass
class Answer:
    status: int
    headers: dict
    text: str


async def get(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return Answer(response.status, dict(response.headers), await response.text())
