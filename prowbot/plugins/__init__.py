"""Every feature, in the order in which their handlers and rules run."""

from prowbot.plugins import (
    approve,
    assign,
    blockade,
    blunderbuss,
    bugzilla,
    cherrypicker,
    hold,
    label,
    lgtm,
    lifecycle,
    override,
    owners_label,
    skip,
    trigger,
    verify_owners,
)

PLUGINS = (
    assign.plugin,
    label.plugin,
    lifecycle.plugin,
    hold.plugin,
    lgtm.plugin,
    approve.plugin,
    owners_label.plugin,
    verify_owners.plugin,
    blockade.plugin,
    blunderbuss.plugin,
    bugzilla.plugin,
    cherrypicker.plugin,
    skip.plugin,
    override.plugin,
    trigger.plugin,  # last, as the retester goes by the labels of all the others
)
