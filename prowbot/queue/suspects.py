"""Finds the task that keeps killing its process, among all those that were running when it died.

A task that has outlived two processes in a row is a suspect. Suspects run one at a time, and each such trial is
counted before it begins, so a further crash counts only against the one that was on trial.
"""

SUSPECT = 2  # crashes; from here on, only trials count
CONDEMNED = SUSPECT + 3

VERDICT = "the process died each time that it ran this task, perhaps for lack of memory"
