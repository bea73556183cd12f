"""Runs each job as a Kubernetes Job. The `kubernetes` extra is not imported until a job runs."""

from prowbot.runners.kubernetes.runner import KubernetesRunner

__all__ = ["KubernetesRunner"]
