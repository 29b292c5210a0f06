import asyncio
import time
from types import SimpleNamespace

import pytest

from bot.config import validate
from core.errors import ConfigError
from core.models import availability
from core.models.errors import ContextOverflow, ModelError
from core.models.filters import UNSUPPORTED_NOTE
from core.models.transcript import Draft, Image, Request, UserTurn
from tests.core.models.talking import GO, answered, ask
from tests.standins.model import Failing, HttpError, call

PICTURED = UserTurn("go", [Image("image/png", b"png")])


@pytest.fixture
def chain(model, connect):
    def chain(spare=(), **own):
        others = {name: model.settings() | {"name": name} for name in ("spare", "eyes")}
        others["spare"] |= dict(spare)
        return connect("openai-compatible", others=others, **{"name": "main", "fallback": "spare"} | own)

    return chain


def asked(model):
    names = [request.raw["model"] for request in model.requests]
    model.requests.clear()
    return names


@pytest.mark.parametrize(
    ("refusal", "attempts"),
    [
        (HttpError(503), 3),
        (HttpError(429, retry_after=45), 1),
        (HttpError(401), 1),
        (HttpError(402), 1),
        (HttpError(404, code="model_not_found"), 1),
    ],
)
async def test_the_fallback_answers_without_a_long_wait(model, chain, refusal, attempts):
    model.down["main"] = refusal

    assert (await ask(chain())).stand_in == "spare"
    assert asked(model) == ["main"] * attempts + ["spare"]


async def test_a_draft_starts_again_with_the_model_that_takes_over(model, chain):
    def words(request):
        return Failing("Main's words.", "drop") if request.raw["model"] == "main" else "Spare's words."

    model.default, draft = words, Draft()
    reply = await chain().complete("default", Request("Be brief.", [GO], draft=draft))

    assert (reply.stand_in, "".join(draft.pieces)) == ("spare", "Spare's words.")


async def test_a_model_rests_for_its_cooldown_and_each_thread_is_told_once(model, chain, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0, time=time.time)
    monkeypatch.setattr(availability, "time", clock)
    models, lines = chain(cooldown="1m"), asyncio.Queue()
    model.down["main"] = HttpError(429, retry_after=45)
    turns = [GO, await ask(models, on_switch=lines.put), GO]
    model.down.clear()

    await ask(models, *turns, on_switch=lines.put)
    await ask(models, UserTurn("another thread"), on_switch=lines.put)
    clock.monotonic = lambda: 61
    await ask(models, *turns, on_switch=lines.put)

    assert asked(model) == ["main", "spare", "spare", "spare", "main"]
    assert [lines.get_nowait() for _ in range(lines.qsize())] == [
        *["The model main is rate-limited. I'm going on with the model spare (spare)."] * 2,
        "The model default (main) answers again, so I'm back on it.",
    ]


async def test_a_resting_model_is_still_the_last_resort(model, chain):
    models = chain()
    model.down = {"main": HttpError(402)}
    await ask(models)
    model.down = {"spare": HttpError(402)}

    assert (await ask(models)).stand_in is None
    assert asked(model) == ["main", "spare", "spare", "main"]


async def test_when_all_fail_one_line_gives_each_cause(model, chain):
    model.down = {"main": HttpError(402), "spare": HttpError(401)}

    with pytest.raises(ModelError, match=r"default\]: .*out of quota.*spare\]: .*refused the key"):
        await ask(chain())


@pytest.mark.parametrize(("words", "error"), [("prompt is too long", ContextOverflow), ("No.", ModelError)])
async def test_one_bad_request_moves_nobody_to_the_fallback(model, chain, words, error):
    model.down["main"] = HttpError(400, words)

    with pytest.raises(error):
        await ask(chain())

    assert asked(model) == ["main"]


async def test_the_model_that_sees_works_from_an_image_to_the_answer(model, chain):
    model.script("go", call("bash"), "It is red.")
    models, lines = chain(vision="eyes"), asyncio.Queue()
    turns = [PICTURED, *answered(await ask(models, PICTURED, on_switch=lines.put))]
    turns += [await ask(models, *turns, on_switch=lines.put), UserTurn("thanks")]

    await ask(models, *turns, on_switch=lines.put)

    assert [len(request.images) for request in model.requests] == [1, 1, 0]
    assert model.requests[-1].user_texts[0] == f"go\n{UNSUPPORTED_NOTE}"
    assert (asked(model), lines.qsize()) == (["eyes", "eyes", "main"], 1)


async def test_a_fallback_that_cannot_see_hands_images_on(model, chain):
    model.down["main"] = HttpError(402)

    await ask(chain(spare={"vision": "eyes"}), PICTURED)

    assert asked(model) == ["main", "eyes"]


@pytest.mark.parametrize(
    ("a", "b", "complaint"),
    [
        ({"fallback": "a"}, {}, "a → a goes in a circle"),
        ({"fallback": "B"}, {"fallback": "a"}, "a → b → a goes in a circle"),
        ({"fallback": "bb"}, {}, r"models.a.fallback: there is no \[models.bb\]; did you mean 'b'"),
        ({"vision": "b"}, {"vision": "a"}, "models.a.vision: b can't see either"),
    ],
)
def test_a_reference_that_cannot_work_is_refused_at_the_start(tmp_path, a, b, complaint):
    tables = {"a": {"provider": "openai"} | a, "b": {"provider": "openai"} | b}

    with pytest.raises(ConfigError, match=complaint):
        validate({"models": tables}, tmp_path, source="threadsmith.toml")
