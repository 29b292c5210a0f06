"""Asks the person at the terminal to settle one wait."""

import re

from bot.api.client import ApiClient, checked
from bot.api.inputs import Answer, Decision
from bot.api.payloads import Wait
from bot.cli.remote import terminal
from bot.cli.remote.terminal import Keyboard


async def ask_about(wait: Wait, keyboard: Keyboard) -> Answer | Decision:
    match wait.kind:
        case "question":
            return await _answer(wait, keyboard)
        case "budget":
            word = await choose(keyboard, "Go on? No stops the run.", "yes", "no")
            return Decision(decision="approve" if word == "yes" else "deny")
        case "approval":
            return await _decision(wait, keyboard)


async def send(client: ApiClient, wait: Wait, reply: Answer | Decision, run_id: str) -> None:
    if isinstance(reply, Answer):
        await client.answer(wait.id, reply)
    elif wait.kind == "budget" and reply.decision == "deny":
        await client.cancel(run_id)
    elif (await client.decide(wait.id, reply)).status == "pending":
        terminal.tell("Your approval is counted. It needs someone else's too.")


async def choose(keyboard: Keyboard, question: str, *words: str) -> str:
    """There is no default, so that a stray Enter decides nothing."""
    while True:
        typed = (await keyboard.line(f"{question} [{'/'.join(words)}]")).lower()
        if chosen := next((word for word in words if typed in (word, word[0])), None):
            return chosen


async def _decision(wait: Wait, keyboard: Keyboard) -> Decision:
    words = ["yes", "no"]
    if wait.grantable:
        scope = terminal.quoted("\n".join(wait.grantable))
        terminal.tell(f"With “always”, this session no longer asks about:\n{scope}")
        words.append("always")
    if (word := await choose(keyboard, "Approve?", *words)) != "no":
        return Decision(decision="approve", for_session=word == "always")
    reason = await keyboard.line("Tell the agent why, or just press Enter")
    return checked(Decision, {"decision": "deny", "reason": reason or None})


async def _answer(wait: Wait, keyboard: Keyboard) -> Answer:
    numbers = "Numbers" if wait.multiple else "A number"
    prompt = f"{numbers}, or your own words" if wait.options else "Your answer"
    by_number = {str(number): option for number, option in enumerate(wait.options, 1)}
    while True:
        typed = await keyboard.line(prompt)
        picks = list(dict.fromkeys(re.findall(r"[^\s,.]+", typed)))
        if picks and all(pick in by_number for pick in picks):
            if wait.multiple or len(picks) == 1:
                return checked(Answer, {"options": [by_number[pick] for pick in picks]})
            terminal.tell("Choose only one.")
        elif typed:
            return checked(Answer, {"text": typed})
