"""Real bare git repositories, written in-process because starting `git` for each commit would slow every test."""
