"""Runs Prow's presubmits, postsubmits and periodics, and reruns GitHub Actions. A stranger's code waits for trust."""

from prowbot.api import Plugin
from prowbot.plugins.jobs.ci.secrets import SECRETS
from prowbot.plugins.jobs.ci.statuses import REPORTER
from prowbot.plugins.jobs.trigger.options import OPTIONS, RETEST, TRUST
from prowbot.runners.options import RUNNERS

plugin = Plugin("trigger", __doc__, options=[OPTIONS, TRUST, RETEST, SECRETS, RUNNERS, REPORTER])
