import asyncio
import socket

import pytest
import stamina

from core.models import client, retries
from core.models.drafts import likely_to_stay
from core.models.errors import ModelError
from core.models.transcript import Draft, Request
from tests.core.models.talking import GO, answered, ask
from tests.standins.model import Failing, Hold, HttpError, call, say
from tests.support import until


@pytest.mark.parametrize("fault", [408, 429, 500, 529, "cut", "drop", "error", "empty"])
async def test_a_passing_failure_is_retried_and_yields_nothing(model, models, fault):
    commands = iter(["second"] if isinstance(fault, int) or fault == "empty" else ["first", "second"])
    model.script("go", Failing(lambda _: call("bash", command=next(commands)), fault))
    reasons = asyncio.Queue()

    reply = await ask(models, on_retry=reasons.put)

    assert [call.arguments for call in reply.calls] == ['{"command": "second"}']
    assert (len(model.requests), reasons.qsize()) == (2, 1)
    reason = reasons.get_nowait()
    is_down = "HTTP 529" in reason or "HTTP 503" in reason
    assert reason.endswith(f"Trying again (2 of {4 if is_down else 7}).")


async def test_a_draft_holds_only_the_words_of_the_attempt_that_is_under_way(model, models):
    words = iter(["First words.", "Second words."])
    model.script("go", Failing(lambda _: say(next(words), reasoning="Hidden."), "drop"))
    draft, between = Draft(), []

    async def on_retry(_):
        between.append(likely_to_stay(draft))

    await models.complete("default", Request("Be brief.", [GO], draft=draft), on_retry)

    assert (between, likely_to_stay(draft)) == ([""], "Second words.")


async def test_a_model_that_reasons_with_no_opening_tag_is_known_by_its_first_reply(model, connect):
    models, draft, hold = connect("openai-compatible"), Draft(), Hold("I wonder, and wonder.\n</think>No.")
    model.default = "I wonder.\n</think>Yes."
    await models.complete("default", request := Request("Be brief.", [GO], draft=draft))
    model.default = hold
    asking = asyncio.create_task(models.complete("default", request))
    await hold.reached()
    await until(lambda: "and" in "".join(draft.pieces))

    assert likely_to_stay(draft) == ""
    hold.release()
    assert (await asking).text == likely_to_stay(draft) == "No."


async def test_retries_end(model, models):
    model.default = Failing("Done.", *[503] * 50)

    with pytest.raises(ModelError, match=r"HTTP 503.*Gave up after 4 attempts\. Try again"):
        await ask(models)

    assert len(model.requests) == retries.ATTEMPTS_WHILE_DOWN


async def test_slow_failures_get_fewer_attempts(model, connect, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", -1)
    model.default = Failing("Done.", 503)

    with pytest.raises(ModelError, match="Gave up"):
        await ask(connect("openai"))


async def test_the_wait_is_the_one_that_the_server_asks_for(model, models):
    model.default = Failing("Done.", HttpError(429, retry_after=0))
    waits = []
    stamina.instrumentation.set_on_retry_hooks([lambda details: waits.append(details.wait_for)])
    try:
        with stamina.set_testing(False):
            await ask(models)
    finally:
        stamina.instrumentation.set_on_retry_hooks(None)

    assert waits == [0.01]


async def test_a_long_pause_is_reported_instead_of_sat_out(model, models):
    model.default = Failing("Done.", HttpError(429, retry_after=3600))

    with pytest.raises(ModelError, match="pause of 60 minutes"):
        await ask(models)


async def test_an_empty_reply_after_tool_results_is_a_reply(model, models):
    model.script("go", call("bash"), "")

    reply = await ask(models, GO, *answered(await ask(models)))

    assert (reply.text, reply.calls, len(model.requests)) == ("", (), 2)


async def test_a_stalled_stream_is_closed_and_retried(model, models, monkeypatch):
    model.default = hold = Hold("Done at last.")
    monkeypatch.setattr(client, "SILENCE_SECONDS", 0.2)
    reasons = []

    async def recover(reason):
        reasons.append(reason)
        if hold.arrivals:
            await until(lambda: hold.disconnects)
            monkeypatch.undo()
            hold.release()

    assert (await ask(models, on_retry=recover)).text == "Done at last."
    assert "stopped responding" in reasons[0]


async def test_cancelling_closes_the_stream(model, models):
    model.default = hold = Hold("A long answer.")
    asking = asyncio.create_task(ask(models))
    await hold.reached()

    asking.cancel()

    with pytest.raises(asyncio.CancelledError):
        await asking
    await until(lambda: hold.disconnects)
    assert len(model.requests) == 1


async def test_a_server_that_is_down_is_named_without_its_password(connect, provider):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unlistening.getsockname()[1]}"

        with pytest.raises(
            ModelError, match=rf"server at {host} failed.*base_url in \[models.default\]"
        ) as down:
            await ask(connect(provider, base_url=f"http://me:hunter2@{host}/v1"))

    assert "hunter2" not in str(down.value)
