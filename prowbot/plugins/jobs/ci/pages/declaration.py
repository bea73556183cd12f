"""The site that the Jobs pages share."""

from prowbot.dashboard import Site

site = Site(__package__)

RUN = "/runs/{run:[0-9a-f-]{36}}"
