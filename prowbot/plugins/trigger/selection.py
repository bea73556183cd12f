"""Which jobs a command or an event asks for. Nothing here does I/O."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from prowbot.config.jobs import Job
from prowbot.model.markdown import code, code_listing
from prowbot.model.spelling import nearest

MAX_LISTED = 150


class Wish(StrEnum):
    AUTOMATIC = "automatic"
    NAMED = "named"
    FAILED = "failed"
    FAILED_REQUIRED = "failed_required"
    MANUAL_REQUIRED = "manual_required"
    LIST = "list"


@dataclass(frozen=True, slots=True)
class Selection:
    jobs: tuple[Job, ...] = ()
    answer: str | None = None


def select(
    wish: Wish, names: Sequence[str], jobs: Sequence[Job], paths: Collection[str] | None, states: Mapping[str, str]
) -> Selection:
    """`jobs` are those of the base branch, and `states` the head's, by context."""

    def is_owed(job: Job) -> bool:
        state = states.get(job.name if job.skip_report else job.context)
        return state in ("failure", "error") or (state is None and job.is_automatic(paths))

    match wish:
        case Wish.AUTOMATIC:
            return Selection(tuple(job for job in jobs if job.is_automatic(paths)))
        case Wish.FAILED:
            return Selection(tuple(filter(is_owed, jobs)))
        case Wish.FAILED_REQUIRED:
            return Selection(tuple(job for job in jobs if not job.optional and is_owed(job)))
        case Wish.MANUAL_REQUIRED:
            return Selection(tuple(job for job in jobs if job.is_manual and not job.optional))
        case Wish.LIST:
            return Selection(answer=_menu(jobs, paths))
    return _by_name(names, jobs, paths)


def _by_name(names: Sequence[str], jobs: Sequence[Job], paths: Collection[str] | None) -> Selection:
    def asked(job: Job, words: Sequence[str]) -> bool:
        return job.is_asked_for(f"/test {' '.join(words)}") or ("all" in words and job.is_automatic(paths))

    chosen = tuple(job for job in jobs if asked(job, names) or any(asked(job, [name]) for name in names))
    unknown = [name for name in names if name != "all" and not any(asked(job, [name]) for job in jobs)]
    commands = {job.rerun_command.removeprefix("/test "): job.rerun_command for job in jobs}
    close = [commands[each] for name in unknown for each in nearest(name, commands, limit=3)]
    if not unknown or (chosen and not close):  # as in "/test unit please"
        return Selection(chosen)
    advice = f"Did you mean {code_listing(dict.fromkeys(close), 'or')}?" if close else "`/test ?` lists the jobs."
    return Selection(chosen, f"this branch has no job {code_listing(unknown, 'or')}. {advice}")


def _menu(jobs: Sequence[Job], paths: Collection[str] | None) -> str:
    if not jobs:
        return "this branch has no jobs."
    ordered = sorted(jobs, key=lambda job: (not job.required, job.rerun_command))
    lines = ["these jobs can run here. `/test all` starts the automatic ones.", ""]
    for job in ordered[:MAX_LISTED]:
        kinds = f"{'required' if job.required else 'optional'}{', automatic' if job.is_automatic(paths) else ''}"
        lines.append(f"- {code(job.rerun_command)} ({kinds})")
    if len(ordered) > MAX_LISTED:
        lines.append(f"- … and {len(ordered) - MAX_LISTED} more")
    return "\n".join(lines)
