"""A durable work queue: strict order within a lane, parallel across lanes, at least once."""

from prowbot.queue.runner import Runner
from prowbot.queue.slots import Pool
from prowbot.queue.tasks import DeadLetter, Fork, NewTask, Outcome, Setback, Task, Timer

__all__ = ["DeadLetter", "Fork", "NewTask", "Outcome", "Pool", "Runner", "Setback", "Task", "Timer"]
