"""Every REST route that the stand-in GitHub serves."""

from prowbot.simulator.github.routes import apps, comments, git, issues, people, pulls, repos

ROUTES = (*apps.ROUTES, *comments.ROUTES, *git.ROUTES, *issues.ROUTES, *people.ROUTES, *pulls.ROUTES, *repos.ROUTES)
