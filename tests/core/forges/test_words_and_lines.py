"""What is read from a model's description, and from a pull request's diff."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.agent.calls.pull_description import Description, read_description
from core.config.forge import Commits
from core.forges import diff_lines
from core.forges.descriptions import build_body
from core.forges.inert import without_new_closings
from core.forges.records import Remark
from core.models.errors import ModelError
from core.models.transcript import Reply, ToolCall
from core.tools.pulls.proposal import Proposal
from tests.standins.model import description
from tests.support import commit_files, git

GOOD = description().text
TAGS = [f"<{end}{tag}>" for tag in ("pr_title", "commit_message", "pr_description") for end in ("", "/")]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from([*TAGS, "\n", "```", "é", "<title>"]), max_size=8).map("".join))
def test_a_description_is_read_whole_whatever_it_quotes(middle):
    text = f"Here you are:\n```xml\n{description('A', 'B', f'C{middle}D').text}\n```"
    assert read_description(Reply(model="m", text=text), str) == Description("A", "B", f"C{middle}D")


@pytest.mark.parametrize(
    "reply",
    [
        {"text": ""},
        {"text": "Lower the limit\n\nIt was too high."},
        {"text": GOOD[:-5]},
        {"text": GOOD, "cut_off": True},
        {"text": GOOD, "calls": (ToolCall(id="1", provider_id="1", name="bash", arguments="{}"),)},
        {"text": description(title="Two\nlines").text},
        {"text": description(title=" ").text},
        {"text": description(message="word " * 50).text},
        {"text": description(body="").text},
        {"text": description(body="again " * 5000).text},
    ],
)
def test_an_unusable_answer_is_refused(reply):
    with pytest.raises(ModelError):
        read_description(Reply(model="m", **reply), str)


def test_only_the_issues_that_were_closed_before_are_closed():
    text = without_new_closings("fix: utf-8. Closes #1, fixes #12, resolves a/b#1. See #3.", known="Fixes #1")
    assert text == "fix: utf-8. Closes #1, fixes #\u200b12, resolves a/b#\u200b1. See #3."


def test_a_commit_has_the_prose_and_code_of_a_body_and_not_its_form():
    body = "## Why\n<!-- Say\nwhy. -->\nIt broke.\n\n```\n# run\nmake\n```\n\n## Checks\n- [ ] Tested\n"
    message = Proposal("Fix it", body, [], describes_whole=True).commit_message(Commits())
    assert message == "Fix it\n\nIt broke.\n\n```\n# run\nmake\n```\n"


@pytest.mark.parametrize("template", ["- [ ] Tested\n", "**Tested how?**\n"])
def test_a_template_without_headings_appears_once(template):
    assert build_body(f"Words.\n\n{template.replace('[ ]', '[x]')}", template=template).count("Tested") == 1
    assert build_body("Words.", template=template).count("Tested") == 1


async def test_a_line_has_a_place_when_it_is_within_three_of_a_change(tmp_path):
    chance, before, after = random.Random(1), {}, {}
    for name in ("plain", "with space", "é*", ":odd", 'quo"te'):
        before[name] = [
            f"{chance.choice(['++ ', '-- ', '@@ -1 +1 @@', chr(12)])}{name} {n}" for n in range(60)
        ]
        kept = [line for line in before[name] if chance.random() > 0.04]
        after[name] = [
            new for line in kept for new in [line, f"++ after {line}"][: 1 + (chance.random() < 0.04)]
        ]
    old = commit_files(tmp_path, {name: "\n".join(lines) + "\n" for name, lines in before.items()})
    git(tmp_path, "rm", "-r", ".")
    new = commit_files(tmp_path, {f"to/{name}": "\n".join(lines) + "\n" for name, lines in after.items()})

    for name, lines in after.items():
        olds = [before[name].index(line) + 1 if line in before[name] else None for line in lines]
        remarks = [Remark(f"to/{name}", number, "") for number in range(1, len(lines) + 2)]
        *places, past_the_end = await diff_lines.place(tmp_path / ".git", old, new, remarks)
        assert past_the_end is None and None in places and any(places)
        padded = [*range(-2, 1), *olds, *range(61, 64)]
        for at, (place, number) in enumerate(zip(places, olds, strict=True)):
            is_far = number and padded[at : at + 7] == list(range(number - 3, number + 4))
            assert (place and (place.old_path, place.old_line)) == (None if is_far else (name, number))
