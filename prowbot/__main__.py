"""`python -m prowbot` is the `prowbot` command."""

from prowbot.cli import main

main(prog_name="prowbot")
