"""A person at the console, with a bare HTTP client. tests/console has the real browser."""

import hashlib
import html
import re
import secrets
import time
from dataclasses import dataclass

import aiohttp

from tests.support import until

LINK = re.compile(r"https?://[\w.:/]+/console/login/[0-9a-f]+")


@dataclass
class Answer:
    status: int
    text: str
    headers: dict


@dataclass
class Visitor:
    url: str
    cookie: str = ""
    form_token: str = ""

    async def send(self, method, path, headers=None, **fields):
        data = {"form_token": self.form_token} | fields if method == "POST" else None
        headers = {"Cookie": self.cookie} | (headers or {})
        async with (
            aiohttp.ClientSession(headers=headers) as http,
            http.request(method, self.url + path, data=data, allow_redirects=False) as response,
        ):
            return Answer(response.status, await response.text(), response.headers)

    async def get(self, path):
        return await self.send("GET", f"/console{path}")

    async def post(self, path, /, **fields):
        return await self.send("POST", f"/console{path}", **fields)

    async def sees(self, path, text):
        async def page():
            return text in (shown := (await self.get(path)).text) and shown

        return await until(page, f"{text!r} on {path}")

    async def start(self, text, project="shop", **fields):
        """Returns the new session's path."""
        answer = await self.post("/sessions", text=text, project=project, **fields)
        return answer.headers["Location"].partition("/console")[2]

    async def say(self, path, text):
        return await self.post(f"{path}/messages", text=text)

    async def answer_to(self, path, text):
        """What only this person is shown, without its tags."""
        page = (await self.say(path, text)).text
        assert "Only you see this" in page, page
        return text_of(page)

    async def press(self, button, **fields):
        """`button` is a button's value."""
        return await self.post("/press", button=button, **fields)

    async def settle(self, path, text, label="Approve", /, **fields):
        """Presses the last button with that label, once the page shows `text`."""
        return await self.press(buttons(await self.sees(path, text), label)[-1], back=path, **fields)


def buttons(page, label):
    """The values of those with this label."""
    return re.findall(rf'<button [^>]*value="([^"]+)"[^>]*>{re.escape(label)}</button>', page)


def text_of(page):
    return html.unescape(re.sub("<[^>]*>", "", page))


async def visitor_with(link):
    url, _, key = link.partition("/console")
    visitor = Visitor(url)
    visitor.cookie = (await visitor.post(key)).headers["Set-Cookie"].partition(";")[0]
    visitor.form_token = re.search(r'name="form_token" value="(\w+)"', (await visitor.get("/")).text)[1]
    return visitor


def stored_link(world, holder, url=None):
    """What `threadsmith login` stores, without the start of a process."""
    key = secrets.token_hex(24)
    row = (hashlib.sha256(key.encode()).hexdigest(), holder, time.time() + 900)
    world.query("insert into console_keys (hash, kind, holder, expires_at) values (?, 'link', ?, ?)", *row)
    return f"{url or world.service.url}/console/login/{key}"


async def link_for(world, user, asking=None):
    def links():
        return [link for each in world.slack.ephemerals(user) for link in LINK.findall(str(each.blocks))]

    known = len(links())
    await (asking or world.slack.slash("console", user=user))
    return (await until(lambda: links()[known:], "a sign-in link"))[0]
