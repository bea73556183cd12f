"""A job that exits with 0 passes only if nothing had told it to stop."""

import pytest

from prowbot.model.runs import RunState
from prowbot.runners.kubernetes.objects import Job, Pod
from prowbot.runners.kubernetes.results import result_of

EARLY, EVICTION, LATE = (f"2030-01-01T00:00:{second}Z" for second in (10, 20, 30))


def job(condition=None, reason=""):
    conditions = [{"type": condition, "status": "True", "reason": reason}] if condition else []
    return Job.model_validate({"metadata": {"name": "job", "uid": "1"}, "status": {"conditions": conditions}})


def succeeded(*ends, deleted=False, disruption=None, reason=""):
    """A pod with a container that exited with 0 at each of these times."""
    states = {f"test-{index}": {"terminated": {"exitCode": 0, "finishedAt": end}} for index, end in enumerate(ends)}
    condition = {"type": "DisruptionTarget", "status": "True", "reason": disruption, "lastTransitionTime": EVICTION}
    status = {
        "phase": "Succeeded",
        "reason": reason,
        "conditions": [condition] if disruption else [],
        "containerStatuses": [{"name": name, "state": state} for name, state in states.items()],
    }
    metadata = {"name": "pod", "uid": "2", "deletionTimestamp": "2030-01-01T00:00:50Z" if deleted else None}
    spec = {"containers": [{"name": name} for name in states]}
    return Pod.model_validate({"metadata": metadata, "spec": spec, "status": status})


@pytest.mark.parametrize("condition", [None, "Complete", "Failed"])
@pytest.mark.parametrize(
    "pod",
    [
        succeeded(LATE, deleted=True, disruption="EvictionByEvictionAPI"),
        succeeded(EVICTION, deleted=True, disruption="PreemptionByScheduler"),
        succeeded(EARLY, LATE, deleted=True, disruption="EvictionByEvictionAPI"),
        succeeded(None, deleted=True, disruption="DeletionByTaintManager"),
        succeeded(LATE, deleted=True),
        succeeded(EARLY, disruption="TerminationByKubelet"),
        succeeded(LATE, reason="Evicted"),
        succeeded(LATE, reason="Terminated"),
    ],
)
def test_a_job_that_was_told_to_stop_ends_in_error(pod, condition):
    assert result_of(job(condition), pod).state is RunState.ERROR


def test_a_complete_job_without_its_pod_proves_nothing():
    assert result_of(job("Complete"), None).state is RunState.ERROR


@pytest.mark.parametrize(
    ("job", "pod"),
    [
        (job("FailureTarget", "DeadlineExceeded"), succeeded(LATE, deleted=True)),
        (job(), succeeded(LATE, reason="DeadlineExceeded")),
    ],
)
def test_a_job_that_exits_cleanly_at_its_timeout_has_timed_out(job, pod):
    ending = result_of(job, pod)

    assert (ending.state, ending.reason) == (RunState.FAILURE, "the job timed out")


@pytest.mark.parametrize(
    "pod",
    [
        succeeded(LATE),
        succeeded(EARLY, EARLY, deleted=True, disruption="EvictionByEvictionAPI"),
        succeeded(LATE, disruption="PreemptionByScheduler"),  # announced, and never carried out
    ],
)
def test_a_job_that_ended_by_itself_passes(pod):
    assert result_of(job(), pod).state is RunState.SUCCESS
