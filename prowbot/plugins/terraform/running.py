"""The workers that run a plan, as often as it takes, and an apply, at most once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection, select

from prowbot.engine.tasks.task import Keep, Start, Tell, Tiding, Tidings, Workshop
from prowbot.model.errors import Unavailable
from prowbot.model.items import ItemRef
from prowbot.model.markdown import code
from prowbot.model.runs import Ending, RunSpec, RunState
from prowbot.plugins.jobs.ci.running import ABORT_POLL_SECONDS, MAX_INTERRUPTIONS, RecordProgress, RunProgressed
from prowbot.plugins.jobs.ci.runs import NO_ITEM, Run, stored_run
from prowbot.plugins.terraform.access import Access, access_for
from prowbot.plugins.terraform.digest import STEP, Digest, digest_of
from prowbot.plugins.terraform.errands import RunApply, RunPlan, TerraformBegan, TerraformEnded
from prowbot.plugins.terraform.records import AppliedProject, SavedPlan, Stage, Stand, applied_projects
from prowbot.plugins.terraform.specs import spec_of
from prowbot.runners.output import StoredOutput, read_file
from prowbot.runners.output.chunks import LOG

MAX_PLAN_BYTES = 64 << 20
INTERRUPTED = "The bot stopped while this was under way."


class PlanCatcher:
    """An `Output` that stores the log, and no artifact: what run.sh leaves behind stays in memory."""

    def __init__(self, stored: StoredOutput) -> None:
        self.files: dict[str, bytes] = {}
        self.is_too_large = False
        self._stored = stored

    def hide(self, secret: bytes) -> None:
        self._stored.hide(secret)

    async def log(self, data: bytes) -> None:
        with contextlib.suppress(Unavailable):  # it would kill the run. What is not stored goes with the next piece
            await self._stored.log(data)

    async def artifact(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        if path not in ("plan", "lock", "clean", "applying"):
            return
        content = bytearray()
        async for chunk in chunks:
            content += chunk
            if len(content) > MAX_PLAN_BYTES:
                self.is_too_large = True
                return
        self.files[path] = bytes(content)


@dataclass(frozen=True, slots=True)
class _Result:
    ending: Ending
    caught: PlanCatcher
    digest: Digest
    began_to_apply: bool
    made_resources: bool


async def run_plan(shop: Workshop, errand: RunPlan) -> Tidings:
    if not await shop.query(partial(_is_wanted, errand=errand)):
        yield _recorded(shop, errand, Ending(RunState.ABORTED, "It is no longer wanted."))
        return
    access = await access_for(shop, errand.repo)
    if isinstance(access, str):
        yield Tell(errand.ref, TerraformEnded(errand.run, Stage.PLAN_FAILED, access))
        return
    if shop.interruptions >= MAX_INTERRUPTIONS:
        for tiding in errand.cut_short(Stage.PLAN_FAILED, INTERRUPTED, shop.now):
            yield tiding
        return

    result = await _run(shop, errand, {}, access)
    ending, files = result.ending, result.caught.files
    if ending.state is RunState.SUCCESS and (result.caught.is_too_large or "plan" not in files):
        ending = Ending(RunState.ERROR, f"It saved no plan of at most {MAX_PLAN_BYTES >> 20} MiB.")
    if ending.state is not RunState.SUCCESS:
        stage = Stage.PLAN_FAILED
    elif "clean" in files:
        stage = Stage.CLEAN
    else:
        stage = Stage.PLANNED
        yield Keep(errand.ref, SavedPlan(run=errand.run, content=files["plan"], lock_file=files.get("lock", b"")))
    yield _recorded(shop, errand, ending)
    yield Tell(errand.ref, TerraformEnded(errand.run, stage, _reason(ending), result.digest))


async def run_apply(shop: Workshop, errand: RunApply) -> Tidings:
    """A dead letter that is retried is a first claim again. The run's row, which precedes the run, gives it away."""
    earlier = await stored_run(shop, errand.run)
    if shop.task.claims > 1 or earlier or not await shop.query(partial(_is_wanted, errand=errand)):
        for tiding in errand.cut_short(Stage.UNKNOWN, INTERRUPTED, shop.now):
            yield tiding
        return
    saved = await shop.query(partial(_saved_files, errand=errand))
    try:
        access = await access_for(shop, errand.repo) if saved else "Its saved plan is gone."
    except Unavailable as outage:  # a second attempt could only call the outcome unknown
        access = code(str(outage))
    if isinstance(access, str):
        yield Tell(errand.ref, TerraformEnded(errand.run, Stage.APPLY_FAILED, f"Nothing was applied. {access}"))
        return

    destroys_all = any(stand.destroys_all for stand in await shop.records(Stand, errand.ref) if stand.run == errand.run)
    result = await _run(shop, errand, saved, access)
    ending, reason = result.ending, _reason(result.ending)
    if ending.state is RunState.SUCCESS:
        stage = Stage.APPLIED
    elif not result.began_to_apply:
        stage, reason = Stage.APPLY_FAILED, f"Nothing was applied. {reason}".strip()
    else:
        stage = Stage.APPLY_FAILED if ending.exit_code == 1 else Stage.UNKNOWN
    if stage is Stage.APPLIED or result.made_resources:
        is_retired = destroys_all and stage is Stage.APPLIED
        yield Keep(errand.ref, AppliedProject(dir=errand.dir, workspace=errand.workspace, is_retired=is_retired))
    yield _recorded(shop, errand, ending)
    yield Tell(errand.ref, TerraformEnded(errand.run, stage, reason, result.digest))


async def _run(shop: Workshop, errand: RunPlan | RunApply, inputs: dict[str, bytes], access: Access) -> _Result:
    database, abort = shop.services.database, asyncio.Event()
    if (errand.dir, errand.workspace) in await shop.query(partial(applied_projects, repo=errand.repo)):
        inputs = inputs | {"applied": b""}
    spec = spec_of(shop.config, errand, inputs, access)
    await shop.tell_now(_as_a_job(shop, errand, spec), Tell(errand.ref, TerraformBegan(errand.run)))
    if isinstance(errand, RunApply) and not await stored_run(shop, errand.run):
        raise Unavailable("another process has taken this apply over")  # or the row would have been written

    watcher = asyncio.create_task(_watch(shop, errand, abort))
    try:
        async with StoredOutput(database, shop.services.clock, errand.run) as stored:
            caught = PlanCatcher(stored)
            try:
                ending = await shop.services.runners["local"].run(spec, caught, abort)
            except Unavailable as outage:  # such as GitHub's, for a replica that has to fetch the code
                if isinstance(errand, RunPlan):
                    raise
                ending = Ending(RunState.ERROR, str(outage))  # a second attempt could only call the outcome unknown
            await _until_database_answers(shop, errand)
    finally:
        watcher.cancel()
    log = b"".join([chunk async for chunk in read_file(database, errand.run, LOG)]).decode(errors="replace")
    digest = await asyncio.to_thread(digest_of, log, ending.state is RunState.SUCCESS)
    ending = Ending(ending.state, stored.masked(ending.reason).replace("\0", ""), ending.exit_code)
    began_to_apply = "applying" in caught.files or f"\n{STEP}apply\n" in log  # the log may be masked or cut
    return _Result(ending, caught, digest, began_to_apply, made_resources=": Creation complete after " in log)


async def _watch(shop: Workshop, errand: RunPlan | RunApply, abort: asyncio.Event) -> None:
    """Only an admin, on the run's page, aborts an apply."""
    while not abort.is_set():
        await asyncio.sleep(ABORT_POLL_SECONDS)
        with contextlib.suppress(Unavailable):
            run = await stored_run(shop, errand.run)
            is_superseded = isinstance(errand, RunPlan) and not await shop.query(partial(_is_wanted, errand=errand))
            if is_superseded or (run and run.state is RunState.ABORTED):
                abort.set()


async def _until_database_answers(shop: Workshop, errand: RunPlan | RunApply) -> None:
    """Only this process knows how the run ended."""
    while True:
        with contextlib.suppress(Unavailable):
            await stored_run(shop, errand.run)
            return
        await asyncio.sleep(ABORT_POLL_SECONDS)


def _as_a_job(shop: Workshop, errand: RunPlan | RunApply, spec: RunSpec) -> Keep:
    """For the Jobs pages. Like a batch it is kept apart from the pull request, where it would pass for a presubmit."""
    run = Run(
        run=errand.run,
        job=spec.job,
        kind=spec.kind,
        context=None,
        head_sha=errand.checkout.pulls[0].sha,
        base_ref=errand.checkout.base_ref,
        base_sha=errand.checkout.base_sha,
        requested_by=errand.asked_by,
        request_url=errand.url,
        state=RunState.RUNNING,
        created_at=errand.asked_at,
        started_at=shop.now,
    )
    return Keep(ItemRef(errand.repo, NO_ITEM), run)


def _recorded(shop: Workshop, errand: RunPlan | RunApply, ending: Ending) -> Tiding:
    return Start(RecordProgress(RunProgressed(run=errand.run, state=ending.state, at=shop.now, reason=ending.reason)))


def _reason(ending: Ending) -> str:
    """An exit code of 1 adds nothing to the error that the program has printed."""
    return code(ending.reason) if ending.reason and ending.exit_code != 1 else ""


def _is_wanted(connection: Connection, errand: RunPlan | RunApply) -> bool:
    """The repository is left out of the query, as it may have been renamed since the run began."""
    stage = Stage.PLANNING if isinstance(errand, RunPlan) else Stage.APPLYING
    query = select(Stand.run).filter_by(number=errand.ref.number, run=errand.run, stage=stage)
    return connection.scalar(query) is not None


def _saved_files(connection: Connection, errand: RunApply) -> dict[str, bytes]:
    query = select(SavedPlan).filter_by(number=errand.ref.number, run=errand.plan)
    row = connection.execute(query).first()
    return {"plan": row.content, "lock": row.lock_file} if row else {}
