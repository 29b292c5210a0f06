"""An evaluation as a table, and as pages that run nothing and fetch nothing."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from core.evaluation.results import Attempted
from core.evaluation.scores import Score, Summary
from core.evaluation.tasks import Task
from core.screen.masking import mask, mask_patch
from core.text import counted, headline, in_minutes, without_middle

COLUMNS = ("", "Solved", "95% interval", "Verdict agreed", "Steps", "Tokens", "Cached", "Time", "Cost")
MEANS = "Steps, tokens, time and cost are means for one task."
LONGEST_TITLE = 70
LONGEST_SHOWN_PATCH = 200_000


def cells(score: Score) -> tuple[str, ...]:
    if not (tasks := score.tasks):
        return (score.contender, "no results", *["–"] * (len(COLUMNS) - 2))
    tokens = score.input_tokens + score.output_tokens
    return (
        score.contender,
        f"{score.solved} of {tasks}",
        "{:.0%}–{:.0%}".format(*score.interval),
        f"{score.verdicts_agreed} of {score.verdicts}" if score.verdicts else "–",
        f"{score.steps / tasks:.1f}",
        f"{tokens / tasks:,.0f}" if tokens else "–",
        f"{score.cached_tokens / score.input_tokens:.0%}" if score.input_tokens else "–",
        in_minutes(score.seconds / tasks),
        dollars(None if score.usd is None else score.usd / tasks),
    )


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.{2 if amount >= 0.1 or not amount else 4}f}"


def remarks(summary: Summary) -> list[str]:
    lines = [
        f"{score.contender}: on {counted(score.false_passes, 'task')} the checks passed, "
        "and the held-back tests didn't."
        for score in summary.scores
        if score.false_passes
    ]
    for score in summary.scores:
        unpriced = sum(each.unpriced_calls for each in summary.results if each.contender == score.contender)
        if unpriced and score.usd is not None:
            lines.append(f"{score.contender}: the cost leaves out {counted(unpriced, 'call')} with no price.")
    reasons = Counter(each.reason for each in summary.left_out).most_common()
    return [*lines, *(f"Left out, because {reason}: {counted(n, 'task')}." for reason, n in reasons)]


def as_table(summary: Summary) -> str:
    rows = [COLUMNS, *map(cells, summary.scores)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]) for name, *figures in rows
    ]
    return "\n".join([*([*lines, "", MEANS] if summary.scores else ()), *remarks(summary)])


def title_of(task: Task) -> str:
    return headline(task.problem_statement.strip().partition("\n")[0], LONGEST_TITLE)


def report_page(summary: Summary, tasks: Sequence[Task]) -> str:
    return (
        _templates()
        .get_template("report.html")
        .render(
            summary=summary,
            columns=COLUMNS,
            rows=list(map(cells, summary.scores)),
            remarks=[MEANS, *remarks(summary)],
            titles={task.instance_id: title_of(task) for task in tasks},
            results={(each.instance_id, each.contender): each for each in summary.results},
        )
    )


def transcript_page(task: Task, attempted: Attempted) -> str:
    patches = {"Its change": attempted.patch, "The true fix": task.patch, "The tests": task.test_patch}
    cut = "Cut here. The predictions and tasks.jsonl have the rest."
    return (
        _templates()
        .get_template("transcript.html")
        .render(
            title=title_of(task),
            result=attempted.result,
            transcript=attempted.transcript,
            patches={k: without_middle(mask_patch(v), LONGEST_SHOWN_PATCH, cut) for k, v in patches.items()},
        )
    )


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"dollars": dollars, "in_minutes": in_minutes, "mask": mask}
    return environment
