"""The runner against a real API server. No pod really runs."""

import asyncio
import gzip
from base64 import b64encode
from datetime import timedelta

import pytest

from prowbot.model.clock import ManualClock
from prowbot.model.errors import Unavailable
from prowbot.model.runs import RunResult, RunState
from prowbot.runners import CannotRun
from prowbot.runners.kubernetes import KubernetesRunner
from prowbot.runners.options import KubernetesOptions
from tests.harness.databases import until
from tests.runners.kubernetes.control_plane import free_ports
from tests.runners.kubernetes.namespace import RULES, RUNNING, eventually, exited, waiting
from tests.runners.kubernetes.runs import CONTAINER, Recording, decorated, git_url, run_spec

pytestmark = pytest.mark.xdist_group("kubernetes")

SECRET_VARIABLE = {"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "deploy", "key": "key"}}}]}


class Bot:
    def __init__(self, kubeconfig, namespace):
        self.kubeconfig = kubeconfig
        self.clock = ManualClock()
        self.abort = asyncio.Event()
        self.task = None
        options = KubernetesOptions(
            clusters={"default": "ci"},
            kubeconfig=str(kubeconfig),
            namespace=namespace,
            poll_every="20ms",
            clone_secret="clone",
        )
        self.runner = KubernetesRunner(options, self.clock, git_url)

    def start(self, spec, before_start=None):
        self.output = Recording()
        self.task = asyncio.create_task(self.runner.run(spec, self.output, self.abort, before_start))

    async def ending(self):
        return await asyncio.wait_for(self.task, 60)

    async def let_time_pass(self, times=None):
        for _ in range(times or 1000):
            self.clock.advance(timedelta(minutes=11))
            if (await asyncio.wait([self.task], timeout=0.06))[0]:
                return

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


@pytest.fixture
async def bot(control_plane, namespace, tmp_path):
    (tmp_path / "kubeconfig").write_text(control_plane.kubeconfig())
    await namespace.create(f"{namespace.core}/secrets", "clone", stringData={"token": "clone-token"})
    bot = Bot(tmp_path / "kubeconfig", namespace.name)
    yield bot
    await bot.stop()


@pytest.mark.parametrize("streams_stay_open", [True, False])
async def test_a_run_streams_its_log_hands_back_artifacts_and_is_released(bot, namespace, kubelet, streams_stay_open):
    kubelet.keeps_streams_open = streams_stay_open
    spec = decorated(job="unit " + "x" * 80, labels={"a b/c": "-é/ü-", "job-name": "x"}, annotations={"a b": "c d"})
    bot.start(spec)
    await namespace.create_pod()
    kubelet.print("prowbot-checkout", "Checking out\n")
    kubelet.print("test", "one\none\n")
    await namespace.set_status(
        "Running", {"prowbot-checkout": exited(0), "prowbot-artifacts": RUNNING, "test": RUNNING}
    )
    await until(lambda: bot.output.text)

    kubelet.print("test", "one\n")
    kubelet.print("test", "two", second=1)
    packed = b64encode(gzip.compress(b"<x/>")).decode()
    kubelet.print("prowbot-artifacts", f"first line\nfile anVuaXQueG1s\n{packed}\nend of file\nlast line\n")
    await namespace.set_status("Succeeded", dict.fromkeys(["prowbot-checkout", "prowbot-artifacts", "test"], exited(0)))

    assert await bot.ending() == RunResult(RunState.SUCCESS)
    assert bot.output.text == "one\none\none\ntwo"
    assert bot.output.files == {"junit.xml": b"<x/>"}
    assert (await namespace.job())["metadata"]["name"] == spec.id

    await bot.runner.release(spec)
    await bot.runner.release(spec)
    assert await namespace.all_jobs() == []


async def test_a_stopped_bot_leaves_the_job_running_and_picks_it_up_again(bot, namespace, kubelet):
    spec = run_spec()
    bot.start(spec)
    await namespace.create_pod()
    kubelet.print("test", "before\n")
    await namespace.set_status("Running", {"test": RUNNING})
    await until(lambda: bot.output.text)
    job = await namespace.job()

    await bot.stop()
    kubelet.print("test", "after\n")
    await namespace.set_status("Failed", {"test": exited(2)})
    bot.start(spec)

    assert await bot.ending() == RunResult(RunState.FAILURE, "exit code 2")
    assert bot.output.text.startswith("before\nafter\n")
    assert await namespace.job() == job


async def test_an_abort_deletes_the_job(bot, namespace):
    bot.start(run_spec())
    await namespace.job()

    bot.abort.set()

    assert (await bot.ending()).state is RunState.ABORTED
    assert await namespace.all_jobs() == []


async def test_secrets_are_masked_however_the_pod_gets_them(bot, namespace, kubelet):
    for name in ("deploy", "all", "file", "projected"):
        await namespace.create(f"{namespace.core}/secrets", name, stringData={"key": f"{name}-value"})
    sources = [{"secretRef": {"name": "all"}}, {"secretRef": {"name": "absent", "optional": True}}]
    volumes = [
        {"name": "a", "secret": {"secretName": "file"}},
        {"name": "b", "projected": {"sources": [{"secret": {"name": "projected"}}]}},
    ]
    bot.start(run_spec(SECRET_VARIABLE | {"envFrom": sources}, {"volumes": volumes}))
    await namespace.create_pod()
    kubelet.print("test", "deploy-value all-value file-value projected-value\n")
    await namespace.set_status("Succeeded", {"test": exited(0)})

    await bot.ending()

    assert bot.output.text == "*** *** *** ***\n"


async def test_the_log_is_withheld_when_a_secret_may_not_be_read(bot, namespace, kubelet):
    await namespace.create(f"{namespace.core}/secrets", "deploy", stringData={"key": "hunter2"})
    rules = [*RULES[:2], RULES[2] | {"resources": ["pods/log"]}]
    await namespace.call("PATCH", f"{namespace.rbac}/roles/bot", {"rules": rules})
    bot.start(run_spec(SECRET_VARIABLE))
    await namespace.create_pod()
    kubelet.print("test", "hunter2\n")
    await namespace.set_status("Succeeded", {"test": exited(0)})

    assert (await bot.ending()).state is RunState.SUCCESS
    assert "withheld" in bot.output.text
    assert 'secrets "deploy" is forbidden' in bot.output.text
    assert "hunter2" not in bot.output.text


async def test_a_failed_checkout_shows_its_log(bot, namespace, kubelet):
    bot.start(decorated())
    await namespace.create_pod()
    kubelet.print("prowbot-checkout", "clone-token was refused\n")
    await namespace.set_status("Failed", {"prowbot-checkout": exited(128), "test": waiting("PodInitializing")})

    assert await bot.ending() == RunResult(RunState.ERROR, "the checkout failed")
    assert "*** was refused" in bot.output.text


async def test_several_containers_are_logged_in_turn(bot, namespace, kubelet):
    bot.start(run_spec(pod={"containers": [CONTAINER, CONTAINER]}))
    await namespace.create_pod()
    kubelet.print("test", "first\n")
    kubelet.print("test-1", "second\n")
    await namespace.set_status("Succeeded", {"test": exited(0), "test-1": exited(0)})

    await bot.ending()

    assert bot.output.text == "\n[prowbot] Container test:\nfirst\n\n[prowbot] Container test-1:\nsecond\n"


async def test_a_node_that_does_not_answer_costs_the_log_and_not_the_result(bot, namespace, kubelet):
    kubelet.is_broken = True
    bot.start(run_spec())
    await namespace.create_pod()
    await namespace.set_status("Succeeded", {"test": exited(0)})

    assert (await bot.ending()).state is RunState.SUCCESS
    assert "may be incomplete" in bot.output.text


@pytest.mark.parametrize(
    ("state", "fields", "expected"),
    [
        (exited(137), {"reason": "DeadlineExceeded"}, RunResult(RunState.FAILURE, "the job timed out")),
        (exited(137, "OOMKilled"), {}, RunResult(RunState.FAILURE, "container test ran out of memory")),
        (exited(137), {"reason": "Evicted", "message": "disk"}, RunResult(RunState.ERROR, "the pod was evicted: disk")),
        (
            exited(143),
            {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]},
            RunResult(RunState.ERROR, "the pod was evicted: PreemptionByScheduler"),
        ),
        (
            exited(128, "StartError", "no such file"),
            {},
            RunResult(RunState.ERROR, "the command of container test could not be started"),
        ),
    ],
)
async def test_a_failed_pod_ends_the_run_with_its_cause(bot, namespace, state, fields, expected):
    bot.start(run_spec())
    await namespace.create_pod()
    await namespace.set_status("Failed", {"test": state}, **fields)

    assert await bot.ending() == expected


@pytest.mark.parametrize("what", ["pod", "pod at once", "Job"])
async def test_what_someone_deletes_ends_in_error(bot, namespace, kubelet, what):
    spec = run_spec()
    bot.start(spec)
    await namespace.create_pod()
    kubelet.print("test", "so far\n")
    await namespace.set_status("Running", {"test": RUNNING})
    await until(lambda: bot.output.text)

    pod = f"{namespace.core}/pods/pod"
    paths = {"pod": pod, "pod at once": f"{pod}?gracePeriodSeconds=0", "Job": f"{namespace.jobs}/{spec.id}"}
    await namespace.call("DELETE", paths[what])

    ending = await bot.ending()
    assert ending.state is RunState.ERROR
    assert f"the {what[:3]} was deleted" in ending.reason
    assert bot.output.text.count("so far") == 1


async def test_a_pod_that_is_never_created_is_explained_by_the_jobs_events(bot, namespace):
    bot.start(run_spec())
    about = {"uid": (await namespace.job())["metadata"]["uid"], "namespace": namespace.name}
    await namespace.create(f"{namespace.core}/events", "e", involvedObject=about, type="Warning", message="over quota")

    await bot.let_time_pass()

    assert await bot.ending() == RunResult(RunState.ERROR, "the pod was not created: over quota")


@pytest.mark.parametrize(
    ("scheduled", "status", "reason"),
    [
        (
            False,
            {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"}]},
            "the pod was not scheduled: 0/3 nodes are available",
        ),
        (True, {"states": {"test": waiting("ErrImagePull", "denied")}}, "the pod did not start: ErrImagePull: denied"),
    ],
)
async def test_a_pod_that_waits_too_long_ends_in_error(bot, namespace, scheduled, status, reason):
    spec = run_spec()
    bot.start(spec)
    await namespace.create_pod(scheduled=scheduled)
    await namespace.set_status("Pending", **status)
    await bot.stop()  # so that no look from before the status is under way when the clock moves
    bot.start(spec)

    await bot.let_time_pass()

    assert await bot.ending() == RunResult(RunState.ERROR, reason)


async def test_a_long_checkout_is_not_taken_for_waiting(bot, namespace):
    spec = decorated()
    bot.start(spec)
    await namespace.create_pod()
    await namespace.set_status("Pending", {"prowbot-checkout": RUNNING, "test": waiting("PodInitializing")})
    await bot.stop()
    bot.start(spec)

    await bot.let_time_pass(times=5)
    await namespace.set_status("Succeeded", {"prowbot-checkout": exited(0), "test": exited(0)})

    assert (await bot.ending()).state is RunState.SUCCESS


async def test_a_decorated_pod_is_admitted_wherever_the_jobs_own_container_is(bot, namespace):
    policy = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    await namespace.call("PATCH", namespace.core, policy)
    security = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    bot.start(decorated(container={"securityContext": security}))

    await namespace.create_pod()

    assert len((await namespace.call("GET", f"{namespace.core}/pods"))["items"]) == 1


async def test_a_spec_that_the_server_rejects_ends_in_error_with_its_reason(bot):
    bot.start(run_spec({"image": ""}))

    assert await bot.ending() == RunResult(
        RunState.ERROR, "the cluster refused: spec.template.spec.containers[0].image: Required value"
    )


async def test_a_server_that_is_down_is_unavailable(bot, control_plane):
    bot.kubeconfig.write_text(control_plane.kubeconfig(server=f"https://127.0.0.1:{free_ports(1)[0]}"))
    bot.start(run_spec())

    with pytest.raises(Unavailable):
        await bot.ending()
    with pytest.raises(Unavailable):
        await bot.runner.release(run_spec())


async def test_an_outage_of_the_output_is_not_taken_for_a_broken_stream(bot, namespace, kubelet):
    async def down(data):
        raise Unavailable("the database is down")

    bot.start(run_spec())
    bot.output.log = down
    await namespace.create_pod()
    kubelet.print("test", "not to be lost\n")
    await namespace.set_status("Running", {"test": RUNNING})

    with pytest.raises(Unavailable, match="database"):
        await bot.ending()


async def test_credentials_are_read_again_once_they_are_turned_down(bot, control_plane, namespace):
    bot.kubeconfig.write_text(control_plane.kubeconfig(token="expired"))
    bot.start(run_spec())
    assert await bot.ending() == RunResult(RunState.ERROR, "the cluster refused: Unauthorized")

    bot.kubeconfig.write_text(control_plane.kubeconfig())
    bot.start(run_spec())

    assert len(await eventually(namespace.all_jobs)) == 1


async def test_in_cluster_credentials_are_the_service_accounts(bot, control_plane, namespace, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("bot\n")
    (tmp_path / "ca.crt").write_bytes(control_plane.certificate.read_bytes())
    monkeypatch.setattr("prowbot.runners.kubernetes.cluster.SERVICE_ACCOUNT", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    monkeypatch.setenv("KUBECONFIG", str(bot.kubeconfig))
    bot.kubeconfig.write_text(control_plane.kubeconfig(token="not this one"))
    options = KubernetesOptions(clusters={"default": "in-cluster"}, namespace=namespace.name)
    bot.runner = KubernetesRunner(options, bot.clock, git_url)

    bot.start(run_spec())

    assert len(await eventually(namespace.all_jobs)) == 1


async def test_a_run_that_may_start_once_is_picked_up_but_not_created_again(bot, namespace, kubelet):
    starts = []

    async def start_once():
        starts.append(1)
        if len(starts) > 1:
            raise CannotRun("it has started before")

    spec = run_spec()
    bot.start(spec, start_once)
    await namespace.create_pod()
    await bot.stop()
    await namespace.set_status("Succeeded", {"test": exited(0)})
    bot.start(spec, start_once)
    assert await bot.ending() == RunResult(RunState.SUCCESS)

    await bot.runner.release(spec)
    bot.start(spec, start_once)

    assert await bot.ending() == RunResult(RunState.ERROR, "it has started before")
