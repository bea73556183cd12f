"""A durable work queue: strict order within a lane, parallel across lanes, at least once."""

from prowbot.engine.queue.runner import Runner
from prowbot.engine.queue.slots import Pool
from prowbot.engine.queue.tasks import DeadLetter, Fork, NewTask, Outcome, Setback, Task, Timer

__all__ = ["DeadLetter", "Fork", "NewTask", "Outcome", "Pool", "Runner", "Setback", "Task", "Timer"]
