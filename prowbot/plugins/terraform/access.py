"""Decides whether a repository may run Terraform now, and which folders of local state it gets."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prowbot.api import TaskContext
from prowbot.engine.repos.table import StoredRepo, load_repo
from prowbot.plugins.jobs.runs.ownership import has_changed_hands, inherited_names, look_up, moved_repos, wait_of
from prowbot.plugins.terraform.options import NAME, OPTIONS
from prowbot.plugins.terraform.state_folders import UnclearState, state_folder
from prowbot.runners.options import RUNNERS

NOT_LOCAL = "Terraform runs only on the local runner. An admin can set `runners: {jobs: {terraform: local}}`."
CHANGED_HANDS = (
    "This repository was transferred, or a name has passed between it and another, so it gets no credentials and no "
    "state until an admin confirms that in the config. `prowbot doctor` says how."
)


@dataclass(frozen=True, slots=True)
class Access:
    repo_id: int
    state_folders: tuple[Path, ...]  # its own first; none without a `state_dir`


async def access_for(ctx: TaskContext, name: str) -> Access | str:
    """Return what a run may use, or else why it may not start, in Markdown."""
    if ctx.config.options(RUNNERS, "*").runner_for(name, NAME) != "local":
        return NOT_LOCAL
    repo, moved = await ctx.query(partial(load_repo, name=name)), await ctx.query(moved_repos)
    if not (repo and repo.id) or wait_of(ctx.config, repo, moved):
        return CHANGED_HANDS
    found = await look_up(ctx.reader(name), name)
    if not found or has_changed_hands(name, repo, found):
        return CHANGED_HANDS

    options = ctx.config.options(OPTIONS, name)
    if not options.state_dir:
        return Access(repo.id, ())
    shared = {folder: await ctx.query(partial(load_repo, name=folder)) for folder in options.shared_state}
    try:
        return Access(repo.id, await asyncio.to_thread(_folders, options.state_dir, repo, shared, moved))
    except UnclearState as error:
        return str(error)


def _folders(
    state_dir: Path, repo: StoredRepo, shared: Mapping[str, StoredRepo | None], moved: Sequence[StoredRepo]
) -> tuple[Path, ...]:
    """Find its own folder and the shared ones. A shared one that is named after a renamed repository follows it."""
    moved = [each for each in moved if each.id]  # rows of unknown origin do not show that a folder is another's
    folders = [state_folder(state_dir, repo, inherited_names(repo, moved))]
    for name, other in shared.items():
        if other and other.former_names:
            folders.append(state_folder(state_dir, other, inherited_names(other, moved)))
        else:
            folders.append(state_dir / name)
    return tuple(folders)
