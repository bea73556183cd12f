"""What a visitor does on the simulated GitHub and Bugzilla, and to the clock."""

from datetime import timedelta

from aiohttp import web
from sqlalchemy import update

from prowbot.dashboard import ActionResult, PageRequest
from prowbot.demo.project import BROKEN_CLIENT, BUG_STATUSES, RELEASES, ROLES, SOUND_CLIENT, Project
from prowbot.model.items import ItemRef
from prowbot.simulator import ApiError, Person, Thread
from prowbot.web.access.sessions import LIFETIME, SessionRow

JUMPS = {"10 minutes": timedelta(minutes=10), "a day": timedelta(days=1), "a week": timedelta(weeks=1)}
PUSHES = {"push": None, "push a fix": SOUND_CLIENT, "push a fault": BROKEN_CLIENT}
DEEDS = ("comment", "approve", "request changes", "merge", *PUSHES)


def thread_of(project: Project, request: PageRequest) -> Thread:
    thread = project.thread(int(request.http.match_info["number"]))
    if not thread:
        raise request.not_found()
    return thread


async def act(project: Project, request: PageRequest) -> ActionResult:
    thread = thread_of(project, request)
    login, deed = request.choice("as", ROLES, "alice"), request.choice("do", DEEDS, "comment")
    if deed != "comment" and not (thread.is_pull and thread.state == "open"):
        raise web.HTTPBadRequest(text="That needs an open pull request.")
    try:
        await _do(project.people[login], deed, thread, request.form.get("text", ""))
    except ApiError as error:
        reasons = " ".join(each.get("message", "") for each in error.errors or [])
        raise web.HTTPBadRequest(text=f"The simulated GitHub refuses: {reasons or error.message}") from None
    ref = ItemRef(project.repo.full_name, thread.number)
    return ActionResult(
        f"simulate {login}: {deed}", "", ref, redirect=f"/conversation/{thread.number}?as={login}#latest"
    )


async def _do(person: Person, deed: str, thread: Thread, text: str) -> None:
    if deed == "comment":
        await person.comment(thread, text)
    elif deed == "merge":
        await person.merge(thread)
    elif deed in PUSHES:
        await person.push(thread, PUSHES[deed])
    else:
        await person.review(thread, "approve" if deed == "approve" else "request_changes", text)


async def edit_bug(project: Project, request: PageRequest) -> ActionResult:
    bug = next((bug for bug in project.bugzilla.bugs if bug.id == request.number("bug")), None)
    if not bug:
        raise request.not_found()
    status = request.choice("status", BUG_STATUSES, bug.status)
    project.bugzilla.edit(bug, status=status, target_release=request.choice("release", RELEASES, bug.target_release))
    advice = "Bugzilla sends no webhook: comment /bugzilla refresh, or move the clock 10 minutes."
    return ActionResult(f"simulate an edit of bug {bug.id}", f"Bug {bug.id} is saved. {advice}")


async def move_clock(project: Project, request: PageRequest) -> ActionResult:
    jump = request.choice("by", JUMPS, "a day")
    stay_signed_in = update(SessionRow).values(expires_at=request.now + JUMPS[jump] + LIFETIME)
    await request.services.database.write(lambda connection: connection.execute(stay_signed_in))
    await project.wait(seconds=JUMPS[jump].total_seconds())
    return ActionResult(f"simulate {jump} passing", f"It is {jump} later.")
