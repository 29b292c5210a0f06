"""The scripted model's one story: a hasty fix, the right one, and then a new fee that changes tests."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.standins.model import call, calls
from tests.standins.model.steps import Call

REQUEST = "members should get free shipping from 80"
SEQUEL = "raise the fee to 5.90"
RESUME = "try again"
CLAIM = "Done: members now get free shipping from €80."
TASKS = ("Find the shipping rules", "See which tests fail", "Make shipping free from 80")
MORE_TASKS = (*TASKS, "Fix my fix: 80 is for members only", "Publish the new fees")

RULES = "shop/shipping.py"
ORIGINAL = (Path(__file__).with_name("sample") / RULES).read_text(encoding="utf-8")
FOR_EVERYONE = ORIGINAL.replace('"100"', '"80"')
FOR_MEMBERS = ORIGINAL.replace('"100")\n', '"100")\nFREE_FOR_MEMBERS_FROM = Decimal("80")\n').replace(
    '    return Decimal("0") if subtotal >= FREE_FROM',
    "    free_from = FREE_FOR_MEMBERS_FROM if member else FREE_FROM\n"
    '    return Decimal("0") if subtotal >= free_from',
)
DRAW_TABLE = "python3 -m shop.fee_table"
UNDONE = re.compile(r"^\[Threadsmith: .* called undo .* Result: The files are back", re.MULTILINE)


def checklist(done, tasks=TASKS):
    statuses = ["done"] * done + ["in_progress"] + ["pending"] * len(tasks)
    items = [{"text": text, "status": status} for text, status in zip(tasks, statuses, strict=False)]
    return call("todo", items=items)


@dataclass(frozen=True)
class Scene:
    calls: tuple[Call, ...]
    expects: str
    """A pattern for the last call's result. The story goes on only if it is found."""

    def is_about(self, seen):
        return (seen.name, seen.arguments) == (self.calls[-1].name, json.loads(self.calls[-1].arguments))


# Whole files are written, so that the story can start again from whatever an undo leaves.
SCENES = (
    Scene((checklist(0), call("search", pattern="FREE_FROM")), r"shop/shipping\.py"),
    Scene((call("read", path=RULES),), r"def shipping_fee"),
    Scene((checklist(1), call("bash", command="python3 -m unittest")), r"FAILED \(failures="),
    HASTE := Scene((checklist(2), call("write", path=RULES, content=FOR_EVERYONE)), r"^Replaced "),
    BOAST := Scene((checklist(3),), r"3 of 3 done"),
    MEND := Scene((checklist(3, MORE_TASKS), call("write", path=RULES, content=FOR_MEMBERS)), HASTE.expects),
    Scene((checklist(4, MORE_TASKS), call("bash", command=DRAW_TABLE)), r"Wrote fees\.html"),
    SHARE := Scene(
        (call("publish", path="$OUTPUT_DIR/fees.html", title="Shipping fees"),), r"The link is (\S+)"
    ),
    Scene((checklist(5, MORE_TASKS),), r"5 of 5 done"),
)


NEW_FEE = tuple(
    call("edit", path=path, old='"4.90"', new='"5.90"', all=True)
    for path in (RULES, "tests/test_shipping.py")
)


def respond(request):
    said, played, last = _said(request), _played(request.messages), request.messages[-1]
    if MEND in played and said[-1] == _words(SEQUEL):
        return _sequel(request.messages)
    if REQUEST not in said or said[-1] not in (REQUEST, RESUME):
        return _off_script(played, has_begun=REQUEST in said)
    if len(played) == len(SCENES):
        return _answer(played, was_sent_back=any("Rework 1 of" in text for text in request.user_texts))
    if last.role == "tool" and played == _played(request.messages[:-1]):
        return _setback(last.text, played)
    if last.role == "tool" and list(played)[-1] == BOAST:
        return CLAIM
    return calls(*SCENES[len(played)].calls)


def _said(request):
    """What people wrote, without their names, quotations, the service's notes or punctuation."""
    written = (re.search(r"(?ms)^\w+: (.*?)(?=^\[Threadsmith|\Z)", text) for text in request.user_texts)
    return [_words(each[1]) for each in written if each]


def _words(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def _sequel(messages):
    """The service tells the agent of the changed tests once, and it stands by them."""
    asked_at = max(
        at for at, each in enumerate(messages) if each.role == "user" and _words(SEQUEL) in _words(each.text)
    )
    if not (results := [each.text for each in messages[asked_at:] if each.role == "tool"]):
        return calls(*NEW_FEE)
    if missed := [text for text in results if not text.startswith("Edited ")]:
        return f"I couldn't raise the fee:\n```\n{missed[0][-600:]}\n```"
    return "The fee is now €5.90. Two tests expected €4.90, so I changed them to expect the new fee."


def _played(messages):
    """The scenes that have gone as written since the last undo, each with what was found in its result."""
    seen = {each.id: each for message in messages for each in message.calls}
    played = {}
    for message in messages:
        if message.role == "user" and UNDONE.search(message.text):
            played = {}
        elif message.role == "tool" and len(played) < len(SCENES):
            scene = SCENES[len(played)]
            if scene.is_about(seen[message.call_id]) and (found := re.search(scene.expects, message.text)):
                played[scene] = found.groups()
    return played


def _state(played):
    if MEND in played:
        return f"The rule for members is in `{RULES}`."
    if HASTE in played:
        return "So far I have made shipping free from €80 for everyone, which is wrong."
    return "The rule for members isn't in."


def _answer(played, was_sent_back):
    caught = " I called it done, and the checks sent it back." if was_sent_back else ""
    return (
        "Members now get free shipping from €80. For everyone else it still starts at €100.\n\n"
        f"My first fix made it €80 for everyone.{caught}\n\nThe new fees: {played[SHARE][0]}\n\n"
        f"To see a change that needs other tests, reply `{SEQUEL}`."
    )


def _setback(result, played):
    if result.startswith("Not run: "):
        cause = f"That step didn't run: {result.removeprefix('Not run: ')}"
    else:
        cause = f"I'm a scripted model, and my script doesn't cover this result:\n```\n{result[-600:]}\n```"
    return f"{cause}\n\n{_state(played)} Reply `{RESUME}` and I'll pick up from there."


def _off_script(played, has_begun):
    offer = f"Send `{REQUEST}` to see it."
    if has_begun:
        offer = _state(played) + ("" if SHARE in played else f" Reply `{RESUME}` and I'll go on with it.")
    return (
        f"I'm a scripted model, and can't do that. My one job is free shipping for members. {offer}\n\n"
        "To ask for anything you like, set `ANTHROPIC_API_KEY` or `OPENAI_API_KEY` and run `make demo` again."
    )
