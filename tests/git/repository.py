"""A repository with a checkout, which stands in for GitHub's copy and for a person who picks by hand."""

import os
import shutil
import subprocess

from prowbot.git import Identity, Remote

BOT = Identity("prowbot", "bot@example.com")


def lines(**changed):
    """Thirty numbered lines, of which `l3="x"` replaces the third."""
    return "".join(f"{changed.get(f'l{number}', number)}\n" for number in range(1, 31))


class Repository:
    def __init__(self, path, like=None):
        self.path = path
        self.remote = Remote(str(path), None)
        self.time = like.time if like else 1_700_000_000
        if like:
            shutil.copytree(like.path, path)
            self.git("update-index", "--refresh")
        else:
            path.mkdir()
            self.git("init", "-q", "-b", "main", "--template=")

    def run(self, *arguments, author="alice", stdin=None):
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_AUTHOR_NAME": author,
            "GIT_AUTHOR_EMAIL": f"{author}@example.com",
            "GIT_AUTHOR_DATE": f"{self.time} +0200",
            "GIT_COMMITTER_NAME": "GitHub",
            "GIT_COMMITTER_EMAIL": "noreply@example.com",
            "GIT_COMMITTER_DATE": f"{self.time} +0000",
        }
        command = ["git", "-c", "maintenance.auto=false", *arguments]
        return subprocess.run(command, cwd=self.path, env=environment, input=stdin, capture_output=True)

    def git(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr + result.stdout
        return result.stdout.decode(errors="surrogateescape").strip()

    def tip(self, name="HEAD"):
        """Reads a branch's own file where it can, as asking git takes a process."""
        folder = self.path / ".git"
        ref = (folder / "HEAD").read_text().split()[-1] if name == "HEAD" else f"refs/heads/{name}"
        return (folder / ref).read_text().strip() if (folder / ref).is_file() else self.git("rev-parse", name)

    def tree(self, commit):
        return self.tip(f"{commit}^{{tree}}")

    def switch(self, branch, start=None):
        self.git("checkout", "-q", *(["-B", branch, start] if start else [branch]))

    def commit(self, files, message="Change", author="alice"):
        """A file's content is text, bytes, or None to remove it."""
        for name, content in files.items():
            file = self.path / name
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)

        self.time += 100
        self.git("add", "-A")
        options = ("-q", "--allow-empty", "--cleanup=verbatim", "-F", "-")
        self.git("commit", *options, author=author, stdin=os.fsencode(message))
        return self.tip()

    def merge(self, method):
        """Merges `topic` into `main`. Gives what GitHub would tell: the merge commit, the head and the count."""
        head = self.tip("topic")
        count = int(self.git("rev-list", "--count", "main..topic"))
        self.git("update-ref", "refs/pull/1/head", head)
        self.time += 100

        if method == "rebase":
            self.switch("rebased", "topic")
            self.git("rebase", "-q", "--force-rebase", "main")
        self.switch("main")
        if method == "merge":
            self.git("merge", "--no-ff", "-m", "Merge pull request #1", "topic", author="merger")
        elif method == "squash":
            self.git("merge", "--squash", "topic")
            self.git("commit", "--allow-empty", "-m", "Squashed (#1)")
        else:
            self.git("merge", "--ff-only", "rebased" if method == "rebase" else "topic")
        return self.tip(), head, count

    def pick_by_hand(self, arguments, onto="release"):
        """Real `git cherry-pick -x`, skipping what is empty. Gives the new tip, or the files in conflict."""
        self.git("checkout", "-q", "--detach", onto)
        result = self.run("cherry-pick", "-x", *arguments)
        while result.returncode:
            if conflicts := self.git("diff", "--name-only", "-z", "--diff-filter=U"):
                self.git("cherry-pick", "--abort")
                return tuple(conflicts.strip("\0").split("\0"))
            assert b"now empty" in result.stderr, result.stderr
            result = self.run("cherry-pick", "--skip")
        return self.tip()

    def story(self, tip, since="release"):
        """The author, date and message of each commit, oldest first."""
        log = self.git("log", "-z", "--reverse", "--date=raw", "--format=%an <%ae> %ad%n%B", f"{since}..{tip}")
        return log.split("\0")[:-1]


async def backport(mirrors, origin, merged):
    """Picks onto `release`, and pushes any commit so that the test can look at it."""
    async with mirrors.open("acme/widgets", origin.remote) as mirror:
        change = await mirror.what_merged(*merged)
        result = await mirror.pick(change, await mirror.fetch_branch("release"), BOT)
        if commit := getattr(result, "commit", None):
            await mirror.push(commit, f"pick-{commit}", None)
    return change, result
