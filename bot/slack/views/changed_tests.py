"""The part of a result that shows changed tests side by side, and asks whether to accept them."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from bot.slack.outbound.parcels import Block, Content
from bot.slack.text.markdown import Page
from bot.slack.text.safety import clip, escape, length, mask, reveal
from bot.slack.views import blocks, deciders, wording
from bot.slack.views.blocks import Press
from core.sessions.verbs.changed_tests import CHOICE, ChangedTestsReview, ReviewStatus, side_by_side
from core.sessions.verdicts import ChangedTest, ChangedTests

MOST_COMPARED = 5
MOST_NAMED = 20
MOST_FILES = 15
COLUMN_LENGTH = 500
LEAD_IN = 100
# Slack takes 2,000 characters in a field, and escaping makes a text up to five times as long.
ESCAPED_LENGTH = 1900
THE_REST = "Not all of it fits here. Read the Report, or type !diff, before you accept."
_CHOICE_ID = "changed-tests"


def page(review: ChangedTestsReview, run_id: str) -> Page:
    changes, shown, plain = review.changes, list[Block](), list[str]()
    rows: list[list[Block]] = []
    named, compared = changes.tests[:MOST_NAMED], list[tuple[str, str]]()
    is_cut = changes.count > len(named) or len(changes.files) > MOST_FILES
    for test in named:
        rows.append(_name(test))
        plain.append(blocks.text_of(rows[-1]))
        if not (test.old or test.new):
            continue
        if len(compared) == MOST_COMPARED:
            is_cut = True
            continue
        old, new = whole = tuple(reveal(mask(side)) for side in side_by_side(test))
        skipped = _before_difference(old, new)
        compared.append((_fitted(old, skipped), _fitted(new, skipped)))
        is_cut |= compared[-1] != whole
        old, new = compared[-1]
        shown += [blocks.lines(rows), blocks.columns(_column("Before", old), _column("Now", new))]
        rows, plain = [], [*plain, f"Before:\n{old}\nNow:\n{new}"]
    closing = _closing(changes, len(named), is_cut=is_cut)
    shown += [blocks.lines([*rows, *closing]), *_choice(review, run_id)]
    return Page(shown, "\n".join([*plain, *map(blocks.text_of, closing), CHOICE]))


def updated(result: Content, review: ChangedTestsReview, run_id: str) -> Content:
    """The same message, with the choice as it stands now."""
    shown: list[Block] = []
    for block in result.blocks:
        if block.get("block_id") == _CHOICE_ID:
            shown += _choice(review, run_id)
        elif not block.get("block_id", "").startswith(_CHOICE_ID):
            shown.append(block)
    return result.model_copy(update={"blocks": tuple(shown)})


def _name(test: ChangedTest) -> list[Block]:
    place = f" ({blocks.one_line(test.path)})" if test.path and test.path not in test.test else ""
    finding = blocks.one_line(test.finding, 200)
    return [
        blocks.leaf(blocks.one_line(test.test, 150) or "A test", "code"),
        blocks.leaf(f"{place} {finding}{'.' * (not finding.endswith(('.', '…')))}"),
    ]


def _before_difference(old: str, new: str) -> int:
    """How much to leave out at the start, or a cut could leave two columns that read the same."""
    shared = next((at for at, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    if max(length(old), length(new)) <= COLUMN_LENGTH or shared < 2 * LEAD_IN:
        return 0
    return max(old.rfind("\n", 0, shared) + 1, shared - LEAD_IN)


def _fitted(lines: str, skipped: int) -> str:
    lines = f"…\n{lines[skipped:]}" if skipped else lines
    shown = clip(lines, COLUMN_LENGTH)
    return shown if length(_inert(shown)) <= ESCAPED_LENGTH else clip(lines, ESCAPED_LENGTH // 5)


def _inert(lines: str) -> str:
    # Three backticks would end the code block.
    return re.sub("`(?=`)", "`\N{ZERO WIDTH SPACE}", escape(lines))


def _column(heading: str, lines: str) -> str:
    return f"*{heading}*\n```\n{_inert(lines)}\n```" if lines else f"*{heading}*\n_No lines_"


def _closing(changes: ChangedTests, named: int, *, is_cut: bool) -> Sequence[list[Block]]:
    rows = [[blocks.leaf(f"and {changes.count - named:,} more")]] * (changes.count > named)
    if paths := sorted(changes.files):
        covered = [blocks.leaf("Accepting covers the tests and test settings as they are now in ")]
        for path in paths[:MOST_FILES]:
            covered += [blocks.leaf(blocks.one_line(path), "code"), blocks.leaf(", ")]
        more = f" and {len(paths) - MOST_FILES:,} more" if paths[MOST_FILES:] else ""
        rows.append([*covered[:-1], blocks.leaf(f"{more}.")])
    return rows + [[blocks.leaf(THE_REST)]] * is_cut


def _choice(review: ChangedTestsReview, run_id: str) -> list[Block]:
    acceptors, names = review.acceptors, wording.names(review.voters)
    if review.status is ReviewStatus.ACCEPTED:
        shown = [blocks.section(f"*{names} accepted these test changes.* The new verdict is further down.")]
    elif acceptors.denied:
        denial = f"Nobody can accept changed tests here: {blocks.safe(acceptors.denied, 300)}."
        shown = [blocks.section(f"{denial} Reply and ask for the code to be fixed instead.")]
    else:
        notes = [deciders.who_accepts(acceptors, review.voters)] * bool(acceptors.demands)
        notes += [f"Accepted so far by {names}."] * bool(review.voters)
        button = blocks.button("Accept test changes", Press.ACCEPT_TESTS, f"{run_id} {review.changes.id}")
        shown = [blocks.section(CHOICE), blocks.actions([button]), *[blocks.context(*notes)] * bool(notes)]
    return [block | {"block_id": _CHOICE_ID + "+" * index} for index, block in enumerate(shown)]
