"""The scripted model's one story. It says only what the tools' results have shown it."""

import json
import re
from dataclasses import dataclass

from tests.standins.model import call, calls
from tests.standins.model.steps import Call

REQUEST = "members should get free shipping from 80"
RESUME = "try again"
TASKS = (
    "Find the shipping rules",
    "See which tests fail",
    "Add the rule for members",
    "Run the tests again",
    "Publish the new fees",
)

OLD = """

def shipping_fee(subtotal, member=False):
    return Decimal("0") if subtotal >= FREE_FROM else FEE
"""
NEW = """FREE_FOR_MEMBERS_FROM = Decimal("80")


def shipping_fee(subtotal, member=False):
    free_from = FREE_FOR_MEMBERS_FROM if member else FREE_FROM
    return Decimal("0") if subtotal >= free_from else FEE
"""
LAST_CONSTANT = 'FREE_FROM = Decimal("100")\n'
RUN_TESTS = call("bash", command="python3 -m unittest")
DRAW_TABLE = "python3 -m shop.fee_table"
PUBLISH = call("publish", path="$OUTPUT_DIR/fees.html", title="Shipping fees")
EDIT = call("edit", path="shop/shipping.py", old=LAST_CONSTANT + OLD, new=LAST_CONSTANT + NEW)


def checklist(done):
    statuses = ["done"] * done + ["in_progress"] + ["pending"] * len(TASKS)
    items = [{"text": text, "status": status} for text, status in zip(TASKS, statuses, strict=False)]
    return call("todo", items=items)


@dataclass(frozen=True)
class Scene:
    calls: tuple[Call, ...]
    expects: str
    """A pattern for the last call's result. The story goes on only if it is found."""

    def is_about(self, seen):
        return (seen.name, seen.arguments) == (self.calls[-1].name, json.loads(self.calls[-1].arguments))


SCENES = (
    Scene((checklist(0), call("search", pattern="FREE_FROM")), r"shop/shipping\.py"),
    Scene((call("read", path="shop/shipping.py"),), r"def shipping_fee"),
    BEFORE := Scene((checklist(1), RUN_TESTS), r"FAILED \(failures=(\d+)\)"),
    CHANGE := Scene((checklist(2), EDIT), r"^Edited "),
    AFTER := Scene((checklist(3), RUN_TESTS), r"Ran (\d+) tests.*\s+OK\n\[Exit code 0"),
    Scene((checklist(4), call("bash", command=DRAW_TABLE)), r"Wrote fees\.html"),
    SHARE := Scene((PUBLISH,), r"The link is (\S+)"),
    Scene((checklist(5),), r"5 of 5 done"),
)


def respond(request):
    said, played, last = _said(request), _played(request.messages), request.messages[-1]
    if REQUEST not in said or said[-1] not in (REQUEST, RESUME):
        return _off_script(played, has_begun=REQUEST in said)
    if len(played) == len(SCENES):
        return _answer(played)
    if last.role == "tool" and played == _played(request.messages[:-1]):
        return _setback(last.text, played)
    return calls(*SCENES[len(played)].calls)


def _said(request):
    """What people wrote, without their names, quotations, the service's notes or punctuation."""
    written = (re.search(r"(?ms)^\w+: (.*?)(?=^\[Threadsmith|\Z)", text) for text in request.user_texts)
    return [" ".join(re.findall(r"\w+", each[1].lower())) for each in written if each]


def _played(messages):
    """The scenes that have gone as written, each with what was found in its result."""
    seen = {each.id: each for message in messages for each in message.calls}
    played = {}
    for result in (message for message in messages if message.role == "tool"):
        scene = next((each for each in SCENES if each not in played), None)
        if (
            scene
            and scene.is_about(seen[result.call_id])
            and (found := re.search(scene.expects, result.text))
        ):
            played[scene] = found.groups()
    return played


def _state(played):
    if AFTER in played:
        return "The rule for members is in, and the tests pass."
    if CHANGE in played:
        return "The rule for members is in `shop/shipping.py`, but I haven't seen the tests pass."
    return "I haven't added the rule for members."


def _answer(played):
    return (
        "Members now get free shipping from €80. For everyone else it still starts at €100.\n\n"
        f"Before the change, {played[BEFORE][0]} tests failed. Now all {played[AFTER][0]} pass.\n\n"
        f"The new fees: {played[SHARE][0]}"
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
