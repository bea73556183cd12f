"""Runs each job as a Kubernetes Job. The `kubernetes` extra is needed only once something runs."""

from prowbot.runners.kubernetes.runner import KubernetesRunner

__all__ = ["KubernetesRunner"]
