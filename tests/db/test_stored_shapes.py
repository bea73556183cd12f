"""Databases hold these names. Renaming or removing one needs a migration, and a new field needs a default."""

import dataclasses
import importlib
import json
from pathlib import Path

from prowbot.engine.belief import Belief
from prowbot.engine.steps import CommandLine
from prowbot.model.events import Pushed
from prowbot.model.stored import Stored, from_json, to_json

FIELDS = {
    "Adoption": "item revision",
    "Closed": "",
    "CommandLine": "text",
    "Delivered": "delivery repo number",
    "Event": "",
    "Flush": "ref channel",
    "LabelAdded": "label",
    "LabeledByHand": "label added",
    "LookAgain": "ref steps news",
    "Merged": "",
    "Opened": "",
    "PostReply": "because key body",
    "Prune": "",
    "Pushed": "before",
    "React": "because text_kind text_id",
    "ReadyForReview": "",
    "Reopened": "",
    "Retargeted": "before",
    "ReviewDismissed": "reviewer review_id",
    "Reviewed": "state body",
    "SetAssignee": "because name present",
    "SetComment": "because topic body takes_over",
    "SetLabel": "because name present",
    "SetMember": "because name present",
    "SetOpen": "because open is_pull not_planned",
    "SetReviewer": "because name present",
    "StatusSet": "sha context state description",
    "Write": "because",
}


def leaves(data, path=()):
    if isinstance(data, dict | list):
        parts = data.items() if isinstance(data, dict) else enumerate(data)
        return {leaf for key, part in parts for leaf in leaves(part, (*path, key))}
    return {(path, data)}


def test_stored_classes_keep_their_names_and_fields():
    importlib.import_module("prowbot.app")
    ours = {name: kind for name, kind in Stored.classes.items() if kind.__module__.startswith("prowbot.")}

    assert {name: " ".join(field.name for field in dataclasses.fields(kind)) for name, kind in ours.items()} == FIELDS


def test_a_belief_of_the_first_schema_loads_whole():
    stored = Path(__file__).with_name("belief.json").read_text()

    belief = from_json(stored, Belief)

    assert [step.trigger for step in belief.stalls["lgtm"].steps] == [CommandLine("/lgtm"), Pushed("a" * 40)]
    assert leaves(json.loads(stored)) <= leaves(json.loads(to_json(belief, Belief)))
