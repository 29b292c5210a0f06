"""A client of the REST API, as plain as a user's script."""

import json
from dataclasses import dataclass

import aiohttp


def token_of(name):
    return f"token-of-{name}-0123456789"


def with_clients(**clients):
    """Arguments for `open_world`. Each keyword is a client's name, with its settings."""
    return {
        "clients": {
            name: {"token_env": f"{name.upper()}_TOKEN", "requests_per_minute": 1_000_000} | own
            for name, own in clients.items()
        },
        "variables": {f"{name.upper()}_TOKEN": token_of(name) for name in clients},
    }


@dataclass
class Answer:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def problem(self):
        assert self.headers["Content-Type"] == "application/problem+json", self.text
        assert self.json["status"] == self.status
        return self.status, self.json["detail"]


@dataclass
class Client:
    world: object
    name: str | None

    def _open(self, http, method, path, headers=None, **how):
        own = {"Authorization": f"Bearer {token_of(self.name)}"} if self.name else {}
        return http.request(method, self.world.service.url + path, headers=own | (headers or {}), **how)

    async def send(self, method, path, body=None, **how):
        async with (
            aiohttp.ClientSession() as http,
            self._open(http, method, path, json=body, **how) as response,
        ):
            return Answer(response.status, response.headers, await response.text())

    async def get(self, path):
        answer = await self.send("GET", path)
        assert answer.status == 200, answer.text
        return answer.json if answer.headers["Content-Type"].startswith("application/json") else answer.text

    async def post(self, path, /, **body):
        answer = await self.send("POST", path, body)
        assert answer.status < 300, answer.text
        return answer.json

    async def refusal(self, path, /, **body):
        return (await self.send("POST", path, body)).problem

    async def start(self, *steps, **body):
        return await self.post("/v1/runs", prompt=self.world.script(*steps), **body)

    async def wait(self, run):
        return await self.get(f"/v1/runs/{run['id']}?wait=60")

    async def run(self, *steps, **body):
        """Until it ends or needs a person."""
        return await self.wait(await self.start(*steps, **body))

    async def decide(self, run, decision="approve", **body):
        return await self.post(f"/v1/approvals/{run['waiting_for'][0]['id']}", decision=decision, **body)

    async def events(self, run, query="follow=false", headers=None, until=None):
        """The stream's events, until it closes or one of the type `until` has come."""
        path, events, fields = f"/v1/sessions/{run['session_id']}/events?{query}", [], {}
        async with aiohttp.ClientSession() as http, self._open(http, "GET", path, headers) as response:
            assert response.content_type == "text/event-stream", await response.text()
            async for line in response.content:
                name, _, value = line.decode().rstrip("\n").partition(": ")
                fields[name] = value
                if name == "data":
                    events.append(event := json.loads(value))
                    assert (fields["id"], fields["event"]) == (str(event["id"]), event["type"])
                    if event["type"] == until:
                        break
        return events
