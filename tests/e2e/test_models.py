"""Each provider's wire, fallbacks, images and voice clips, through the real process."""

import json

import pytest
import pytest_asyncio

from core.models.filters import ABSENT_NOTE, UNSUPPORTED_NOTE
from tests.documents import looks, pdf, picture
from tests.e2e.playing import Player, steps_of
from tests.e2e.world import COUNT, open_world
from tests.standins.model import Failing, HttpError, call, calls, raw_call
from tests.support import commit_files, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

WIRES = {"claude": "anthropic", "gpt": "openai", "default": "openai-compatible"}
SPENT_KEY = "spent-key-0123456789"
LOOK = call("read", path="logo.png")
RED = ((40, 30), (255, 0, 0))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    async with open_world(folder, started=False, variables={"SPENT_KEY": SPENT_KEY}) as world:
        model = world.model
        commit_files(world.repository, {"logo.png": picture(), "terms.pdf": pdf("Free from 100")})
        commit_files(world.repository, {"long.txt": "A line of some length.\n" * 300})
        world.service.config["models"] = {name: model.settings(wire) for name, wire in WIRES.items()} | {
            "flaky": model.settings() | {"name": "flaky", "fallback": "claude"},
            "blind": model.settings() | {"name": "blind", "vision": "gpt"},
            "keyed": model.settings() | {"api_key_env": ["SPENT_KEY", "MODEL_KEY"]},
        }
        world.service.config["models"] |= {
            f"small-{name}": model.settings(wire) | {"context_tokens": 12_000} for name, wire in WIRES.items()
        }
        world.service.config["transcription"] = {"base_url": model.base_url(), "api_key_env": "MODEL_KEY"}
        await world.start()
        yield world


def wire(request):
    return "gpt" if "input" in request.raw else "claude" if "system" in request.raw else "default"


def voice_clip(world, audio=b"sound", **more):
    file = world.slack.file("audio_message.m4a", audio, "audio/mp4")
    file.more = {"subtype": "slack_audio", "transcription": {"status": "none"}, **more}
    return file


def transcript(words, has_more=False):
    return {"status": "complete", "preview": {"content": words, "has_more": has_more}}


@pytest.mark.parametrize("name", WIRES)
async def test_a_run_survives_a_broken_stream_and_reads_images_and_pdfs(world, name):
    root = await world.ask(
        Failing(calls(COUNT, reasoning="Count first."), "cut"),
        calls(raw_call("bash", '{"command": "echo 1 >> executions.txt'), cut_off=True),
        calls(LOOK, call("read", path="terms.pdf")),
        "A red logo.",
        options=f"model={name}",
    )

    # Its first call imports the provider's library.
    await world.slack.wait_for(root, "A red logo.", timeout=90)
    last = world.requests(root)[-1]
    assert (wire(last), world.executions(root), last.messages[1].reasoning) == (name, 1, "Count first.")
    assert "output limit" in last.tool_results[1]
    assert last.tool_results[2:] == [
        "logo.png: PNG image, 40x30.",
        "[Page 1]\nFree from 100\n\n[Pages 1-1 of 1.]",
    ]
    assert [looks(image.data) for image in last.images] == [RED]


@pytest.mark.parametrize("name", ["claude", "gpt"])
async def test_reasoning_and_images_stay_valid_through_masks_and_a_summary(world, name, monkeypatch):
    monkeypatch.setattr(world.model, "default", None)
    long = call("read", path="long.txt")
    steps = [
        (LOOK, ""),
        *[(long, "")] * 3,
        (call("read", path="rates.py"), "Hm. " * 3000),
        (LOOK, "So. " * 2000),
    ]
    looking = [calls(each, text=text, reasoning=f"Look {n}.") for n, (each, text) in enumerate(steps)]
    root = await Player(world).run(*looking, "Always red.", before=f"model=small-{name}")

    last = steps_of(world, root)[-1]
    assert any(each["masked"] for each in world.events(root, "shortened")) and world.events(root, "compacted")
    assert [each.reasoning for each in last.messages if each.reasoning][-1] == "Look 5."
    assert (looks(last.images[-1].data), world.model.rejected) == (RED, [])


async def test_a_thread_moves_across_the_wires_with_its_history(world):
    def thoughtful(name):
        return calls(raw_call("read", LOOK.arguments, id=f"{name}_0"), reasoning=f"Thoughts of {name}.")

    root = await world.ask(thoughtful("default"), "Seen by default.")
    await world.finished(root)
    for name in ("claude", "gpt"):
        await world.slack.say(f"!model {name}", thread=root)
        await world.finished(await world.reply(root, thoughtful(name), f"Seen by {name}."))
    await world.slack.say("!model default", thread=root)
    await world.finished(await world.reply(root, "Back."))

    seen = [
        (wire(each), [m.reasoning for m in each.messages if m.reasoning], len(each.images))
        for each in world.requests(root)
    ]
    assert [seen[3], seen[5], seen[6]] == [
        ("claude", ["Thoughts of claude."], 2),
        ("gpt", ["Thoughts of gpt."], 3),
        ("default", ["Thoughts of default."], 3),
    ]


async def test_a_fallback_takes_over_in_mid_run_and_the_thread_is_told_once(world):
    def last_words(_):
        world.model.down["flaky"] = HttpError(429, retry_after=600)
        return calls(COUNT, reasoning="Hm.")

    root = await world.ask(last_words, COUNT, "Carried on.", options="model=flaky")
    await world.slack.wait_for(root, "Carried on.")
    later = await world.ask("Straight there.", options="model=flaky")
    await world.slack.wait_for(later, "Straight there.")

    assert [wire(each) for each in world.requests(root)] == ["default", "default", "claude", "claude"]
    assert [wire(each) for each in world.requests(later)] == ["claude"]
    line = "The model flaky is rate-limited. I'm going on with the model claude"
    assert (world.count(root, line), world.count(later, line), world.executions(root)) == (1, 1, 2)


async def test_a_spent_key_gives_way_to_the_next_and_stays_secret(world):
    world.model.other_keys[SPENT_KEY] = HttpError(402, f"No credit on {SPENT_KEY}.")

    root = await world.ask(f"It was {SPENT_KEY}.", options="model=keyed")

    await world.slack.wait_for(root, "It was [redacted].")
    assert [each.key for each in world.requests(root)] == [SPENT_KEY, world.model.key]
    assert SPENT_KEY not in world.service.log


async def test_images_go_to_the_model_that_sees(world):
    root = await world.ask(LOOK, "It is red.", options="model=blind")
    await world.finished(root)
    await world.finished(await world.reply(root, "You're welcome."))
    attached = world.slack.file("shot.png", picture(), "image/png")
    await world.finished(await world.reply(root, "Red too.", files=[attached]))

    sent = [(each.raw["model"] == "blind", len(each.images)) for each in world.requests(root)]
    assert sent == [(True, 0), (False, 1), (True, 0), (False, 2)]
    assert world.requests(root)[2].tool_results[0].endswith(UNSUPPORTED_NOTE)
    assert world.count(root, "The model blind (blind) can't see images, so the model gpt") == 2


async def test_an_image_is_replayed_from_the_store_and_a_lost_one_is_a_note(world):
    root = await world.ask(LOOK, call("bash", command="rm logo.png"), "Gone.", options="model=claude")
    await world.finished(root)
    await world.finished(await world.reply(root, "Still here."))
    *_, before, after = world.requests(root)
    assert after.messages[: len(before.messages)] == before.messages and len(after.images) == 1

    [stored] = world.events(root, "call_finished")[0]["images"]
    assert len(json.dumps(stored)) < 200
    await world.slack.say("!artifacts", thread=root)
    assert "image.png" not in (await world.slack.wait_for_ephemeral("UALICE", "change.diff")).content
    next(world.service.data.rglob(stored["blob"])).unlink()
    await world.finished(await world.reply(root, "Without it."))
    assert world.results(root)[0].endswith(ABSENT_NOTE)


async def test_a_voice_clip_alone_is_a_request_once_slack_has_its_words(world):
    words, clip = world.script("Heard you."), voice_clip(world, transcription={"status": "processing"})
    root = await world.slack.say("", channel=world.slack.dm("UALICE"), files=[clip])
    clip.more["transcription"] = transcript(words)

    await world.slack.wait_for(root, "Heard you.")
    [message] = world.events(root, "message")
    assert (message["text"], message["attachments"], world.model.transcribed) == (words, [], [])
    assert world.query("select title from sessions where id = ?", world.session_id(root)) == [(words,)]


async def test_a_long_clip_is_read_whole_and_an_earlier_one_only_quoted(world):
    words = world.script("Heard it all.")
    cues = (
        f"\ufeffWEBVTT\n\n1\n00:00.0 --> 00:01.0\n- <v Al>R&amp;D\nsays\n\n00:01.0 --> 00:02.0\n- {words}\n"
    )
    subtitles = world.slack.file("clip.vtt", cues.replace("\n", "\r\n"), "text/vtt")
    long = voice_clip(world, transcription=transcript("R&D", has_more=True), vtt=subtitles.url)
    root = await world.slack.say(
        "", user="UBOB", files=[voice_clip(world, transcription=transcript("Ship."))]
    )

    await world.slack.mention("", thread=root, files=[long])

    await world.slack.wait_for(root, "Heard it all.")
    [message] = world.events(root, "message")
    assert (message["text"], message["quotations"][-1]["text"]) == (f"R&D says {words}", "Ship.")


async def test_without_slacks_transcript_the_endpoint_listens(world):
    words = world.script("Got it.")
    world.model.transcripts[b"speech"] = f" {words} <!channel> {world.model.key}"

    root = await world.slack.mention("", files=[voice_clip(world, b"speech")])

    await world.slack.wait_for(root, "Got it.")
    await world.slack.wait_for(root, f"In the voice clip I heard: “{words}")
    assert world.events(root, "message")[0]["text"] == f"{words} <!channel> [redacted]"
    assert not any("<!channel>" in message.text for message in world.slack.replies(root))
    assert world.model.transcribed == [("whisper-1", "clip.m4a", b"speech")]


async def test_a_clip_that_gives_no_words_starts_nothing_unless_there_is_text_too(world):
    root = await world.slack.mention("", files=[voice_clip(world, b"noise")])
    await world.slack.wait_for_ephemeral("UALICE", "answered HTTP 400. Mention me again")
    assert world.events(root, "message") == []

    await world.ask("Only the text.", thread=root, files=[voice_clip(world, b"noise")])

    await world.slack.wait_for(root, "Only the text.")
    await until(lambda: world.count(root, "I couldn't turn a voice clip into text"))
