"""Task files, the statement of a mined task, and the arithmetic of scores."""

import json
import random
from types import SimpleNamespace

import pytest

from core.errors import Refused, WorkspaceError
from core.evaluation import tasks
from core.evaluation.grading import _by_our_names
from core.evaluation.mining import _linked_issue
from core.evaluation.report import remarks
from core.evaluation.results import Result
from core.evaluation.scores import Summary, score, wilson_interval
from core.evaluation.tasks import project_of, read_tasks

TASK = {
    "instance_id": "acme__shop-1",
    "repo": "acme/shop",
    "base_commit": "a" * 40,
    "problem_statement": "Prix en €\u2028à revoir",
    "patch": "diff",
    "test_patch": "diff",
    "FAIL_TO_PASS": '["a", "b"]',
    "PASS_TO_PASS": ["c"],
    "version": "1.0",
}
LINE = json.dumps(TASK, ensure_ascii=False)


def read(tmp_path, content):
    (file := tmp_path / "tasks.jsonl").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_tasks(file)


@pytest.mark.parametrize("form", ["{}", "\ufeff{}\r\n", "{}\n\n \n"])
def test_a_file_is_read_however_it_was_saved(tmp_path, form):
    [task] = read(tmp_path, form.format(LINE)).values()
    assert (task.fail_to_pass, task.pass_to_pass) == (("a", "b"), ("c",))
    assert task.problem_statement == TASK["problem_statement"]
    assert read(tmp_path, task.model_dump_json()) == {1: task}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINE[:-9], "Invalid JSON"),
        (f"[{LINE}]", "each line must hold one whole JSON object"),
        ("{", "each line must hold one whole JSON object"),
        ('{"a":' * 5000, "Invalid JSON"),
        (LINE, "line 1 has the instance_id acme__shop-1 too"),
        (json.dumps(TASK | {"instance_id": "../x"}), "instance_id: may have up to 150"),
        (json.dumps(TASK | {"base_commit": "--all"}), "base_commit: must be a commit's full id"),
        (json.dumps(TASK | {"test_patch": " "}), "test_patch: is empty"),
        (json.dumps(TASK | {"FAIL_TO_PASS": "a, b"}), "FAIL_TO_PASS: must be a list of test names"),
        (json.dumps({"instance_id": "x"}), "repo: Field required"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(Refused) as refusal:
        read(tmp_path, f"{LINE}\n\n{line}\n")
    assert f"tasks.jsonl, line 3: {cause}" in str(refusal.value)


def test_a_bad_file_is_refused(tmp_path, monkeypatch):
    for content, cause in (("\n", "has no tasks"), (LINE.encode("utf-16"), "line 1: it is not UTF-8")):
        with pytest.raises(Refused, match=cause):
            read(tmp_path, content)
    with pytest.raises(Refused, match="Can't read"):
        read_tasks(tmp_path)
    monkeypatch.setattr(tasks, "LONGEST_LINE", 100)
    with pytest.raises(Refused, match="line 1: it is longer than 100 bytes"):
        read(tmp_path, LINE)


def test_a_damaged_line_is_read_or_refused_by_its_number(tmp_path):
    chance, refusals = random.Random(21), []
    for _ in range(300):
        line = bytearray(LINE.encode())
        line[chance.randrange(len(line))] = chance.choice(b'"\\{}[],: \0\xffx')
        try:
            assert list(read(tmp_path, b"\n" + line)) == [2]
        except Refused as refusal:
            refusals.append(str(refusal))
    assert refusals and all(", line 2: " in each for each in refusals)


def test_a_task_finds_its_project(tmp_path):
    [task] = read(tmp_path, LINE).values()
    assert project_of(task, [("shop", "/srv/x"), ("web", "git@example.com:Acme/shop.git")]) == "web"
    assert project_of(task, [("web", "https://example.com/not-acme/shop"), ("shop", "/srv/x")]) == "shop"
    assert project_of(task, [("web", "https://example.com/acme/shop-front")]) is None


def test_listed_tests_are_found_under_any_runners_name():
    ours = ["tests.test_a.Tests::test_b[a/b.py::c]", "tests.test_a::test_c[x y]", "app.tests.Tests.test_d"]
    listed = [
        "tests/test_a.py::Tests::test_b[a/b.py::c]",
        "tests/test_a.py::test_c[x",
        "test_d (app.tests.Tests)",
    ]
    assert _by_our_names([*listed, "tests/test_z.py::test_c"], ours) == (
        set(ours),
        ["tests/test_z.py::test_c"],
    )


async def test_only_an_issue_that_the_commit_closes_is_its_statement():
    async def issue(number):
        if number == 404:
            raise WorkspaceError("Not found.")
        kind = "pull" if number == 8 else "issues"
        return SimpleNamespace(title="No VAT", body="Add it.", url=f"https://example.com/a/b/{kind}/{number}")

    forge = SimpleNamespace(issue=issue)
    assert await _linked_issue(forge, "Add VAT\n\nCloses: #7") == "No VAT\n\nAdd it."
    for message in ("Add VAT (#7)", "Fixes #8", "Fixes #404"):
        assert await _linked_issue(forge, message) == ""


def test_the_interval_is_wilsons():
    assert [wilson_interval(n, 10) for n in (0, 5, 10)] == [(0, 0.2775), (0.2366, 0.7634), (0.7225, 1)]
    assert wilson_interval(0, 0) == (0, 1)


def test_only_a_verdict_that_claims_something_can_agree():
    usual = {"instance_id": "a", "contender": "m", "detail": "", "ending": "done", "steps": 1, "seconds": 1}
    usual |= {"input_tokens": 1, "cached_tokens": 0, "output_tokens": 1, "usd": None, "headline": ""}
    pairs = [("passed", True), ("no_new_failures", False), ("failed", False), ("failed", True)]
    pairs += [("unverified", True), (None, False)]
    total = score("m", "", [Result(**usual, verdict=verdict, solved=solved) for verdict, solved in pairs])
    assert (total.solved, total.verdicts, total.verdicts_agreed, total.false_passes) == (3, 4, 2, 1)
    assert total.usd is None

    partly = [
        Result(**usual | {"usd": usd}, verdict=None, solved=True, unpriced_calls=1) for usd in (1, None)
    ]
    scores = (score("m", "", partly),)
    summary = Summary(source="", budget="", tasks=("a",), left_out=(), scores=scores, results=tuple(partly))
    assert remarks(summary) == ["m: the cost leaves out 2 calls with no price."]
