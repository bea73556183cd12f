"""Who may see a run: those who may see every repository that it checks out."""

from sqlalchemy import ColumnElement, Connection, func, select, true

from prowbot.dashboard import Visit
from prowbot.db.tables import RepoRow
from prowbot.plugins.ci.runs import Run


async def visible_runs(visit: Visit) -> ColumnElement[bool]:
    """Every query for runs needs this condition."""
    viewer = visit.viewer
    if viewer.is_operator:
        return true()
    readable = {name.lower() for name in viewer.repos}
    combinations = await visit.query(_combinations)
    extras = func.coalesce(Run.extra_repos, "")
    allowed = extras.in_([each for each in {"", *combinations} if readable.issuperset(each.split())])
    is_periodic = Run.repo.concat("") == ""
    if not viewer.is_admin:
        return Run.hidden.is_(False) & allowed & (visit.visible(Run.repo) | (is_periodic & (extras != "")))

    known = await visit.query(lambda connection: connection.scalars(select(RepoRow.name)).all())
    closed = {name.lower() for name in known} - readable
    barred = extras.in_([each for each in combinations if closed.intersection(each.split())])
    return visit.visible(Run.repo) & (allowed | (is_periodic & ~barred))


async def run_of(visit: Visit) -> Run:
    """The one in the path. One that the visitor may not see gets the same answer as one that does not exist."""
    wanted = visit.request.match_info["run"]
    query = select(Run).where(Run.run == wanted, await visible_runs(visit))
    if not (row := await visit.query(lambda connection: connection.execute(query).first())):
        raise visit.not_found()
    return Run(**row._asdict())


def _combinations(connection: Connection) -> list[str]:
    """The distinct values of `extra_repos`, by hops through its index: DISTINCT would read every row."""
    hops = select(func.min(Run.extra_repos).label("repos")).cte("hops", recursive=True)
    following = select(func.min(Run.extra_repos)).where(Run.extra_repos > hops.c.repos).scalar_subquery()
    hops = hops.union_all(select(following).where(hops.c.repos.is_not(None)))
    return [repos for repos in connection.scalars(select(hops.c.repos)) if repos]
