"""The site that the Jobs pages share."""

from prowbot.api import Pages

pages = Pages(__package__)

RUN = "/runs/{run:[0-9a-f-]{36}}"
