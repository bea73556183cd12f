"""A stand-in Bugzilla on loopback, stock or Red Hat's."""

from prowbot.simulator.bugzilla.records import Bug, Comment, Flavour
from prowbot.simulator.bugzilla.simulator import BugzillaSimulator

__all__ = ["Bug", "BugzillaSimulator", "Comment", "Flavour"]
