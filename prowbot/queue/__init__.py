"""A durable work queue: strict order within a lane, parallel across lanes, at least once."""

from prowbot.queue.runner import Runner
from prowbot.queue.slots import Pool
from prowbot.queue.tasks import ClaimedTask, ConditionalTask, DeadLetter, Failure, Outcome, QueuedTask, Timer

__all__ = [
    "ClaimedTask",
    "ConditionalTask",
    "DeadLetter",
    "Failure",
    "Outcome",
    "Pool",
    "QueuedTask",
    "Runner",
    "Timer",
]
