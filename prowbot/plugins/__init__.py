"""Every feature, in the order in which their handlers and rules run."""

from prowbot.plugins import approve, assign, hold, label, lgtm, lifecycle

PLUGINS = (
    assign.plugin,
    label.plugin,
    lifecycle.plugin,
    hold.plugin,
    lgtm.plugin,
    approve.plugin,
)
