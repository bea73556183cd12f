"""Events that belong to no item: they outdate what we keep of a repository, and wake the pull requests concerned."""

from functools import partial

from prowbot.engine.events.queued import Reconcile
from prowbot.engine.plugin.facts import repo_key, tip_key
from prowbot.engine.plugin.registry import EnabledPlugins
from prowbot.engine.repos.base_rewrites import BaseRewritten
from prowbot.engine.services import Services
from prowbot.engine.state.cache import forget, forget_all
from prowbot.engine.state.commit_checks import save_check
from prowbot.engine.state.item_state import open_pulls, open_pulls_at, open_pulls_in_org
from prowbot.model.webhooks import OrgWebhook, PushWebhook, RepoPart, RepoWebhook, StatusWebhook
from prowbot.queue import Outcome, QueuedTask


async def on_push(services: Services, enabled: EnabledPlugins, push: PushWebhook) -> Outcome:
    watches = [watch for plugin in enabled.plugins.values() for watch in plugin.watches]
    matters = push.paths is None or any(
        watch(services.config, push.repo, path) for watch in watches for path in push.paths
    )
    wanted = [each(services.config, push) for plugin in enabled.plugins.values() for each in plugin.push_tasks]
    tasks = [task.queued() for task in wanted if task]
    if push.is_forced and push.tip and not push.is_tag:  # not in the background: it must come before the next merge
        news = BaseRewritten(push.branch, services.clock.now(), push.before, push.tip)
        pulls = await services.database.read(partial(open_pulls, repo=push.repo, base=push.branch))
        tasks += [Reconcile(ref, event=news).queued() for ref in pulls]
    if push.is_tag or not (watches and matters):
        return Outcome(tasks=tasks)
    woken = await _wake(services, push.repo, push.branch) if push.tip else []
    return Outcome(partial(forget, key=tip_key(push.repo, push.branch)), tasks + woken)


async def on_change(services: Services, webhook: RepoWebhook) -> Outcome:
    woken = await _wake(services, webhook.repo) if webhook.changed is RepoPart.COLLABORATORS else []
    return Outcome(partial(forget_all, prefix=repo_key(webhook.repo, webhook.changed)), woken)


async def on_people(services: Services, webhook: OrgWebhook) -> Outcome:
    pulls = await services.database.read(partial(open_pulls_in_org, org=webhook.org))
    outdate = partial(forget_all, prefix=repo_key(f"{webhook.org}/", RepoPart.COLLABORATORS))
    return Outcome(outdate, [Reconcile(ref).queued(background=True) for ref in pulls])


async def on_status(services: Services, webhook: StatusWebhook) -> Outcome:
    pulls = await services.database.read(
        partial(open_pulls_at, repo=webhook.repo, head=webhook.status.sha), indexed=True
    )
    keep = partial(save_check, repo=webhook.repo, sha=webhook.status.sha, check=webhook.check, now=services.clock.now())
    return Outcome(keep, [Reconcile(ref, event=webhook.status).queued() for ref in pulls])


async def _wake(services: Services, repo: str, base: str | None = None) -> list[QueuedTask]:
    pulls = await services.database.read(partial(open_pulls, repo=repo, base=base))
    return [Reconcile(ref).queued(background=True) for ref in pulls]
