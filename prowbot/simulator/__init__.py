"""A simulated GitHub on loopback, with people who act on it. The tests and the demo run the real bot against it."""

from prowbot.simulator.git.objects import Files, Symlink
from prowbot.simulator.github.credentials import App
from prowbot.simulator.github.errors import ApiError
from prowbot.simulator.github.webhooks import Delivery
from prowbot.simulator.person import Person
from prowbot.simulator.repo import Repo, WorkflowRun
from prowbot.simulator.rough import Rough, Roughness
from prowbot.simulator.simulator import Simulator
from prowbot.simulator.traffic import Call, Fault, Gate
from prowbot.simulator.views import Comment, Review, Thread

__all__ = [
    "ApiError",
    "App",
    "Call",
    "Comment",
    "Delivery",
    "Fault",
    "Files",
    "Gate",
    "Person",
    "Repo",
    "Review",
    "Rough",
    "Roughness",
    "Simulator",
    "Symlink",
    "Thread",
    "WorkflowRun",
]
