"""What the GitHub and GitLab stand-ins share: real git over HTTP, paging, and answers that can be held."""

import asyncio
import base64
import os
import re
import subprocess
from dataclasses import dataclass, field

from aiohttp import web

from tests.support import git


class Refusal(Exception):
    def __init__(self, status, **body):
        self.status, self.body = status, body


@dataclass
class Pause:
    method: str
    ending: str
    after_effect: bool
    goes_on: bool = False
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait(self):
        self.reached.set()
        await self.released.wait()


class ForgeStandin:
    """Serves a repository and a fork. A subclass gives `repo`, `routes`, `accepts_git` and `authorise`."""

    fork_repo = "dana/shop"

    def __init__(self, folder, source):
        self.folder, self.bare = folder, folder / f"{self.repo}.git"
        git(source, "clone", "--bare", ".", str(self.bare))
        self.pulls, self.violations, self.log = [], [], b""
        self.fork, self.fork_access = folder / f"{self.fork_repo}.git", "write"
        self.failing = set()
        """Methods that the API answers with 502. With "git", so does the repository."""
        self.lags = False
        """The API goes on showing the head that it first showed, as real ones do for a while after a push."""
        self._pause, self._pauses = None, []

    async def __aenter__(self):
        app = web.Application(middlewares=[self._gate])
        app.add_routes([*self.routes(), web.route("*", r"/{repo:.+}.git/{rest:.*}", self._git)])
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.git_url = f"{self.url}/{self.repo}.git"
        return self

    async def __aexit__(self, *exception):
        for pause in self._pauses:
            pause.released.set()
        await self._runner.cleanup()
        assert self.violations == []

    def pause(self, method, ending, *, after_effect=False, goes_on=False):
        """The next such call gets no answer, unless it `goes_on` once released."""
        self._pause = Pause(method, ending, after_effect, goes_on)
        self._pauses.append(self._pause)
        return self._pause

    def head(self, branch):
        return git(self.bare, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def shown_head(self, pull):
        head = pull.get("forked") or self.head(pull["head"])
        return pull.setdefault("first_head", head) if self.lags else head

    def propose(self, branch, **own):
        """Opens someone else's pull request."""
        texts = {"title": "An idea", "body": None, "draft": False, "reviews": [], "remarks": [], "talk": []}
        place = {"number": len(self.pulls) + 1, "state": self.open_state, "head": branch, "base": "main"}
        self.pulls.append(place | texts | own)
        return self.pulls[-1]

    def propose_from_fork(self, branch):
        """Opens a pull request from the fork, which allows edits by maintainers."""
        if not self.fork.exists():
            git(self.bare, "clone", "--bare", ".", str(self.fork))
        commit = git(self.fork, "commit-tree", "-p", "main", "-m", "An idea", "main^{tree}")
        git(self.fork, "branch", branch, commit)
        number = len(self.pulls) + 1
        git(self.fork, "push", str(self.bare), f"{branch}:{self.head_ref.format(number)}")
        self.propose(branch, forked=commit)
        return number

    def diff_of(self, base, commit, path):
        """The file's old path, and the hunks of its diff. Without a new side, it has neither."""
        span = f"{base}...{commit}"
        listing = [
            each.split("\t") for each in git(self.bare, "diff", "-M", "--name-status", span).splitlines()
        ]
        if not (old := next((each[1] for each in listing if each[-1] == path and each[0] != "D"), None)):
            return None, []
        patch = git(self.bare, "diff", "-M", span, "--", old, path)
        hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))? @@", patch)
        return old, [range(int(start), int(start) + int(length or 1)) for start, length in hunks]

    def old_line(self, base, commit, path, line):
        """None if the change added it."""
        blame = git(self.bare, "blame", "-sn", f"-L{line},{line}", f"{base}..{commit}", "--", path)
        return int(re.search(r"(\d+) +\d+\)", blame)[1]) if blame.startswith("^") else None

    def check(self, given, required, optional, status):
        """Real forges ignore an unknown field, which would hide a misspelt one."""
        if set(given) - {*required, *optional} or set(required) - set(given):
            self.violations.append(sorted(given))
            raise Refusal(status, message="Invalid request")
        return given

    def page(self, request, items, *filters, wrap=None):
        query = self.check(request.query, (), ("page", "per_page", *filters), 400)
        size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        link = f'<{request.url.update_query(page=page + 1)}>; rel="next"'
        shown = items[(page - 1) * size : page * size]
        body = {"total_count": len(items), wrap: shown} if wrap else shown
        return web.json_response(body, headers={"Link": link} if len(items) > page * size else {})

    def numbered(self, request):
        if (number := int(request.match_info["number"])) > len(self.pulls):
            raise Refusal(404, message="Not Found")
        return self.pulls[number - 1]

    @web.middleware
    async def _gate(self, request, handler):
        pause = self._pause
        if pause and request.method == pause.method and request.path.endswith(pause.ending):
            self._pause = None
            if pause.after_effect:
                await self._answer(request, handler)
            await pause.wait()
            if not pause.goes_on:
                return web.Response(status=502)
        return await self._answer(request, handler)

    async def _answer(self, request, handler):
        if request.match_info.http_exception:
            self.violations.append(f"{request.method} {request.path}")
        try:
            if request.path.startswith("/api/"):
                self.authorise(request)
                if request.method in self.failing:
                    raise Refusal(502, message="Bad Gateway")
            return await handler(request)
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.status)

    async def _git(self, request):
        if "git" in self.failing:
            return web.Response(status=502)
        given = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if not self.accepts_git(*given.partition(":")[::2]):
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        if request.match_info["repo"] == self.fork_repo:
            if self.fork_access == "none":
                return web.Response(status=404, text="Repository not found.")
            if self.fork_access == "read" and "git-receive-pack" in request.path_qs:
                return web.Response(status=403, text=f"Permission to {self.fork_repo}.git denied to smith.")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "smith",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        options = {"input": await request.read(), "env": env, "capture_output": True}
        reply = await asyncio.to_thread(subprocess.run, ["git", "http-backend"], **options)
        head, _, body = reply.stdout.partition(b"\r\n\r\n")
        return web.Response(
            body=body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines())
        )
