"""Makes picks. Every step can be repeated: a crash at any point leads to one branch and one pull request."""

import hashlib
from dataclasses import replace

from prowbot.engine.mirroring import remote_of
from prowbot.engine.outbox.markers import is_marked, mark
from prowbot.engine.plugin.wording import render
from prowbot.engine.shadow.options import our_logins
from prowbot.engine.tasks.task import Tell, Tidings, Workshop
from prowbot.git import Conflict, Empty, Identity, Mirror
from prowbot.model.errors import Gone, NotYet, Refused
from prowbot.model.items import Item, State, is_app
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.backports.cherrypicker.errands import MakePick, PickErrand, PickProgressed, TryPick
from prowbot.plugins.backports.cherrypicker.options import OPTIONS
from prowbot.plugins.backports.cherrypicker.picks import WANTED, Pick, Stage, work_branch
from prowbot.plugins.backports.cherrypicker.rewording import rewording_for
from prowbot.plugins.backports.cherrypicker.texts import CONFLICT_LABEL, commands_for, description_for, title_for
from prowbot.plugins.shared.mirroring import committer, open_mirror
from prowbot.queue.tasks import raise_if_passing

MAX_CONFLICTS = 100  # that are named


async def try_pick(shop: Workshop, errand: TryPick) -> Tidings:
    if not await _wanted(shop, errand):
        return
    try:
        async with open_mirror(shop, errand.ref.repo) as mirror:
            await mirror.fetch_ahead(errand.ref.number, errand.branch, errand.base_ref)
            target, base = await mirror.fetch_branch(errand.branch), await mirror.fetch_branch(errand.base_ref)
            if not (target and base):
                return
            change = await mirror.what_would_merge(base, await mirror.fetch_pull(errand.ref.number))
            result = await mirror.pick(change, target, await committer(shop))
    except Refused:
        return  # a trial is only a courtesy; the pick itself will say what is wrong
    conflicts = result.files[:MAX_CONFLICTS] if isinstance(result, Conflict) else ()
    yield Tell(errand.ref, replace(_progress(errand, Stage.WAITING), conflicts=conflicts))


async def make_pick(shop: Workshop, errand: MakePick) -> Tidings:
    if not (pick := await _wanted(shop, errand)):
        return
    await shop.tell_now(Tell(errand.ref, _progress(errand, Stage.RUNNING)))
    source = await shop.reader(errand.ref.repo).items.pull(errand.ref.number)
    try:
        result = await Backport(shop, errand, pick, source).make()
    except Refused as refusal:
        raise_if_passing(refusal, shop.task)
        result = replace(_progress(errand, Stage.FAILED), detail=code(str(refusal), 400))
    if result:
        yield Tell(errand.ref, result)


class Backport:
    def __init__(self, shop: Workshop, errand: MakePick, pick: Pick, source: Item) -> None:
        self._shop = shop
        self._errand = errand
        self._pick = pick
        self._source = source
        self._repo = errand.ref.repo
        self._branch = work_branch(errand.ref.number, errand.branch)
        self._options = shop.config.options(OPTIONS, self._repo)
        self._reader = shop.reader(self._repo)
        self._writer = shop.writer(self._repo)

    async def make(self) -> PickProgressed | None:
        """None if it was cancelled meanwhile."""
        home = await self._home()
        if existing := await self._existing(home):
            return existing
        async with open_mirror(self._shop, self._repo) as mirror:
            return await self._pick_and_open(mirror, home)

    async def _home(self) -> str:
        """The repository that the work branch goes to."""
        return (await self._writer.fork() if self._options.use_fork else None) or self._repo

    async def _existing(self, home: str) -> PickProgressed | None:
        """Our own fork is always looked at, as that is where Prow pushed."""
        bots = our_logins(self._shop.config, await self._shop.services.github.login())
        homes = (home, self._repo, *sorted(bot for bot in bots if not is_app(bot)))
        for owner in dict.fromkeys(name.partition("/")[0] for name in homes):
            for pull in await self._reader.items.pulls_from(owner, self._branch, self._errand.branch):
                if pull.state is not State.CLOSED:
                    stage = Stage.MERGED if pull.state is State.MERGED else Stage.OPENED
                    return replace(_progress(self._errand, stage), pull=pull.ref.number)
        return None

    async def _pick_and_open(self, mirror: Mirror, home: str) -> PickProgressed | None:
        pull, identity = self._source.pull, await committer(self._shop)
        assert pull
        merge_sha = await self._reader.commits.merged_as(self._source)
        await mirror.fetch_ahead(self._errand.ref.number, self._errand.branch, pull.base_ref)
        if not (target := await mirror.fetch_branch(self._errand.branch)):
            return self._failed("there is no such branch now")
        await mirror.fetch_branch(pull.base_ref)
        if not (merge_sha and await mirror.has(merge_sha)):
            return self._failed(f"what was merged is no longer on {code(pull.base_ref)}")

        head = await mirror.fetch_pull(self._errand.ref.number)
        change = await mirror.what_merged(merge_sha, head, pull.commits)
        rewording = await rewording_for(self._shop, self._source)
        if rewording.restores_author:
            change = await mirror.with_original_author(change, head)
        result = await mirror.pick(change, target, identity, rewording)
        if isinstance(result, Empty):
            return _progress(self._errand, Stage.EMPTY)
        if not await _wanted(self._shop, self._errand):
            return None

        outcome = _progress(self._errand, Stage.OPENED)
        if isinstance(result, Conflict):
            outcome = replace(outcome, conflicts=result.files[:MAX_CONFLICTS], arguments=change.arguments)
            if self._options.create_issue_on_conflict:
                outcome = replace(outcome, issue=await self._issue(outcome))
            if not self._options.draft_on_conflict:
                return replace(outcome, stage=Stage.CONFLICT)
        if objection := await self._push(mirror, result.commit, target, identity, home):
            return self._failed(objection)
        return replace(outcome, pull=await self._open(home, outcome.conflicts))

    async def _push(self, mirror: Mirror, commit: str, target: str, identity: Identity, home: str) -> str | None:
        """Replaces what a crashed or closed attempt of ours left, and nothing else."""
        remote = await remote_of(self._shop.services.github, home)
        try:
            there = await mirror.fetch_branch(self._branch, remote)
        except Gone as refusal:
            if home != self._repo:
                raise NotYet(f"GitHub is still making the fork {home}", refusal.status) from refusal
            raise

        if there and (user := await self._retargeted()):
            return f"{code(self._branch)} is in use by #{user}, which now has another base. Merge or close that first"
        if there and not await mirror.committed_only_by(identity, there, target):
            return (
                f"{code(self._branch)} holds someone's commits, which I never overwrite. "
                "Open a pull request from it, or delete it"
            )
        await mirror.push(commit, self._branch, there, remote)
        return None

    async def _retargeted(self) -> int | None:
        """An open pull request from our work branch that has become the pick onto another branch."""
        for other in await self._shop.records(Pick, self._errand.ref):
            if other.pull and other.stage is Stage.OPENED:
                pull = (await self._reader.items.pull(other.pull)).pull
                if pull and pull.head_ref == self._branch:
                    return other.pull
        return None

    async def _open(self, home: str, conflicts: tuple[str, ...]) -> int:
        unresolved = (
            f"**It has conflicts** in {code_listing(conflicts)}. "
            f"Resolve them, remove the label `{CONFLICT_LABEL}`, and mark it as ready."
        )
        onward = f"Once merged, it is picked onto {code_listing(self._pick.chain, 'and then')}."
        opened = await self._writer.open_pull(
            head_repo=home,
            head=self._branch,
            base=self._errand.branch,
            title=title_for(self._source, self._errand.branch),
            body=description_for(self._source, unresolved if conflicts else "", onward if self._pick.chain else ""),
            draft=bool(conflicts),
        )
        return opened.ref.number

    async def _issue(self, conflict: PickProgressed) -> int | None:
        number, branch = self._errand.ref.number, self._errand.branch
        key = f"conflict:{hashlib.sha256(self._branch.encode()).hexdigest()[:16]}"
        bot = await self._shop.services.github.login()
        for issue in await self._reader.items.open_issues_by(bot):
            if is_marked(issue.body, key):
                return issue.ref.number

        commands = commands_for(number, branch, conflict.arguments)
        body = render(
            "prowbot.plugins.backports.cherrypicker", "issue.md", number=number, pick=conflict, commands=commands
        )
        assignees = [self._pick.requester] if self._pick.requester and self._options.use_prow_assignments else []
        try:
            return await self._writer.open_issue(title_for(self._source, branch), mark(body, key), assignees)
        except Refused:  # issues may be switched off, and the comment says it all anyway
            return None

    def _failed(self, why: str) -> PickProgressed:
        return replace(_progress(self._errand, Stage.FAILED), detail=why)


def _progress(errand: PickErrand, stage: Stage) -> PickProgressed:
    return PickProgressed(branch=errand.branch, serial=errand.serial, stage=stage)


async def _wanted(shop: Workshop, errand: PickErrand) -> Pick | None:
    picks = await shop.records(Pick, errand.ref)
    current = (pick for pick in picks if (pick.branch, pick.serial) == (errand.branch, errand.serial))
    return next((pick for pick in current if pick.stage in WANTED), None)
