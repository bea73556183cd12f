import asyncio
import itertools

import pytest

from prowbot.model.errors import Unavailable
from prowbot.simulator.traffic import Selector

RELEASE = "4.10.z"


async def clone_of(tracker, filed, release=RELEASE):
    return await tracker.clone(await tracker.bug(str(filed.id)), release)


async def test_one_write_makes_a_whole_clone(server, tracker):
    copied = {
        "summary": "It leaks",
        "severity": "high",
        "priority": "urgent",
        "product": "Gadgets",
        "component": "net",
        "sub_component": "dns" if server.flavour == "redhat" else "",
        "version": "4.8",
        "op_sys": "Linux",
        "platform": "ARM",
        "whiteboard": "triaged",
        "assigned_to": "bob@example.com",
        "qa_email": "quinn@example.com",
        "cc": ["carol@example.com"],
        "keywords": ["Regression"],
        "flags": [{"name": "blocker", "status": "?"}],
        "groups": ["partners"],
    }
    epic = server.file()
    parent = server.file(
        "Run it twice.", status="ON_QA", target_release="4.11", alias=["leak"], blocks=[epic], **copied
    )
    server.comment(parent, "Seen here too.")

    bug = await clone_of(tracker, parent)

    made = server.bugs[-1]
    assert (bug.id, bug.target_release, bug.state.status) == (str(made.id), RELEASE, "NEW")
    assert {name: getattr(made, name) for name in copied} == copied
    assert (made.depends_on, made.blocks, made.alias) == ([parent.id], [epic.id], [])
    (description,) = made.comments
    assert description.text.startswith(f"+++ This bug was initially created as a clone of Bug #{parent.id} +++")
    assert description.text.index("Run it twice.") < description.text.index("erin@example.com wrote:\n\nSeen here too.")
    assert not description.is_private
    assert sum(call.is_write for call in server.calls) == 1


async def test_a_person_s_clone_is_used(server, tracker):
    parent = server.file(target_release="4.11")
    theirs = server.file(target_release=RELEASE, depends_on=[parent])

    assert (await clone_of(tracker, parent)).id == str(theirs.id)
    assert not any(call.is_write for call in server.calls)


async def test_namesakes_that_we_did_not_begin_are_left_alone(server, tracker):
    parent = server.file(target_release="4.11")
    unrelated = server.file(target_release=RELEASE)
    untargeted = server.file(depends_on=[parent])

    assert (await clone_of(tracker, parent)).id == str(server.bugs[3].id)
    assert (unrelated.depends_on, untargeted.target_release) == ([], "")


async def test_a_clone_is_found_after_the_summary_changes(server, tracker):
    parent = server.file(target_release="4.11")
    first = await clone_of(tracker, parent)
    server.edit(parent, summary="A better summary")

    assert await clone_of(tracker, parent) == first


async def test_clones_asked_for_at_once_are_one(server, tracker):
    parent = server.file(target_release="4.11")

    first, second = await asyncio.gather(clone_of(tracker, parent), clone_of(tracker, parent))

    assert (first, len(server.bugs)) == (second, 2)


async def test_a_clone_blocks_neither_its_siblings_nor_hidden_bugs(server, tracker):
    server.forbid("security")
    parent = server.file(target_release="4.11", blocks=[server.file(summary="Hidden", groups=["security"])])
    await clone_of(tracker, parent)
    server.edit(server.bugs[-1], summary="[4.10] It is broken")
    server.file(target_release="4.8.z", depends_on=[parent])

    assert (await clone_of(tracker, parent, "4.9.z")).blocks == ()


@pytest.mark.parametrize("insider", [True, False])
async def test_private_text_stays_private(server, tracker, insider):
    parent = server.file(target_release="4.11")
    server.comment(parent, "The customer is Acme.", private=True)
    if not insider:
        server.forbid_private_comments()

    await clone_of(tracker, parent)

    (description,) = server.bugs[-1].comments
    assert ("Acme" in description.text, description.is_private) == (insider, insider)


async def test_a_long_history_is_cut_between_characters(server, tracker):
    parent = server.file("€" * 20_000, target_release="4.11")
    server.comment(parent, "€" * 20_000)

    await clone_of(tracker, parent)

    text = server.bugs[-1].comments[0].text
    assert 65_530 < len(text.encode()) <= 65_535
    assert text.endswith("€\n\n[The rest is in the original bug.]")


class NthCall(Selector):
    def __init__(self, step):
        super().__init__("", "")
        self.remaining = itertools.count(step, -1)

    def matches(self, method, route):
        return next(self.remaining) == 0


@pytest.mark.parametrize("takes_effect", [True, False], ids=["answer lost", "request lost"])
@pytest.mark.parametrize(
    ("ignored", "requests"),
    [
        ([], 7),
        (["depends_on", "blocks"], 9),
        (["target_release", "target_milestone"], 9),
        (["depends_on", "blocks", "target_release", "target_milestone"], 9),
    ],
)
async def test_a_failure_at_any_step_leaves_one_whole_clone(server, connect, takes_effect, ignored, requests):
    server.ignore_when_filing(*ignored)

    for step in range(requests):
        epic = server.file(summary="An epic")
        parent = server.file(summary=f"Fault {step}", target_release="4.11", blocks=[epic])
        bug = await connect().bug(str(parent.id))
        server.fail(504, takes_effect=takes_effect).selector = NthCall(step)

        with pytest.raises(Unavailable):
            await connect().clone(bug, RELEASE)
        clone = await connect().clone(bug, RELEASE)

        (made,) = [each for each in server.bugs if each.id > parent.id]
        assert clone.id == str(made.id)
        assert (made.target_release, made.depends_on, made.blocks) == (RELEASE, [parent.id], [epic.id])

    # The steps above were all that there are.
    bug = await connect().bug(str(server.file(summary="No fault", blocks=[epic]).id))
    server.calls.clear()
    await connect().clone(bug, RELEASE)
    assert len(server.calls) == requests
