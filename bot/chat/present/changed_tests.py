"""The part of a result that shows changed tests side by side, and asks whether to accept them."""

from itertools import zip_longest

from bot.chat.message import (
    Abridged,
    Bold,
    Button,
    Buttons,
    Code,
    Line,
    PageLink,
    Part,
    Press,
    Rows,
    SideBySide,
    SmallPrint,
    Text,
    joined,
)
from bot.chat.present import deciders, wording
from bot.chat.text import clip, length, one_line, reveal, short
from core.screen.masking import mask
from core.sessions.verbs.changed_tests import CHOICE, ChangedTestsReview, ReviewStatus, side_by_side
from core.sessions.verdicts import ChangedTest, ChangedTests

MOST_COMPARED = 5
MOST_NAMED = 20
MOST_FILES = 15
# A chat has room for 2,000 characters in a column, and escaping makes a text up to five times as long.
COLUMN_LENGTH = 380
LEAD_IN = 100
COVERS = "Accepting covers the tests and test settings as they are now in "
OUTDATED = "The session has changed since, so these can't be accepted now."
THE_REST = "Not all of it fits here. Read the Report, or type !diff, before you accept."


def review_parts(
    review: ChangedTestsReview, session_id: str, run_id: str, is_group: deciders.IsGroup
) -> list[Part]:
    return [comparisons(review.changes, session_id), *_choice(review, run_id, is_group)]


def comparisons(changes: ChangedTests, session_id: str) -> Abridged:
    whole: list[Part] = []
    for test in changes.tests:
        place = f" ({reveal(test.path)})" if test.path and test.path not in test.test else ""
        whole.append(
            Rows([[Code(reveal(test.test) or "A test"), f"{place} {test.finding.removesuffix('.')}."]])
        )
        whole += [SideBySide(*_sides(test))] if test.old or test.new else []
    if more := changes.count - len(changes.tests):
        diff = PageLink(f"/sessions/{session_id}/changes", "The diff")
        whole.append(Text([f"And {more:,} more. ", diff, " shows them all."]))
    if changes.files:
        whole.append(
            SmallPrint([[COVERS, joined((Code(reveal(each)) for each in sorted(changes.files)), ", "), "."]])
        )
    return Abridged(_first_few(changes), whole)


def _sides(test: ChangedTest) -> list[str]:
    return [reveal(mask(side)) for side in side_by_side(test)]


def _first_few(changes: ChangedTests) -> list[Part]:
    parts, rows = list[Part](), list[Line]()
    named, room = changes.tests[:MOST_NAMED], MOST_COMPARED
    is_cut = changes.count > len(named) or len(changes.files) > MOST_FILES
    for test in named:
        rows.append(_name(test))
        if not (test.old or test.new):
            continue
        if not room:
            is_cut = True
            continue
        old, new = _sides(test)
        skipped = _before_difference(old, new)
        compared = SideBySide(_fitted(old, skipped), _fitted(new, skipped))
        is_cut |= compared != SideBySide(old, new)
        parts += [Rows(rows), compared]
        rows, room = [], room - 1
    closing = _closing(changes, len(named)) + [THE_REST] * is_cut
    return [*parts, Rows([*rows, *closing])]


def _name(test: ChangedTest) -> Line:
    place = f" ({one_line(test.path)})" if test.path and test.path not in test.test else ""
    finding = one_line(test.finding, 200)
    stop = "." * (not finding.endswith((".", "…")))
    return [Code(one_line(test.test, 150) or "A test"), f"{place} {finding}{stop}"]


def _before_difference(old: str, new: str) -> int:
    """How much to leave out at the start, or a cut could leave two columns that read the same."""
    shared = next((at for at, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    if max(length(old), length(new)) <= COLUMN_LENGTH or shared < 2 * LEAD_IN:
        return 0
    return max(old.rfind("\n", 0, shared) + 1, shared - LEAD_IN)


def _fitted(lines: str, skipped: int) -> str:
    return clip(f"…\n{lines[skipped:]}" if skipped else lines, COLUMN_LENGTH)


def _closing(changes: ChangedTests, named: int) -> list[Line]:
    rows: list[Line] = [f"and {changes.count - named:,} more"] * (changes.count > named)
    if paths := sorted(changes.files):
        listed = joined((Code(one_line(path)) for path in paths[:MOST_FILES]), ", ")
        more = f" and {len(paths) - MOST_FILES:,} more" if paths[MOST_FILES:] else ""
        rows.append([COVERS, listed, f"{more}."])
    return rows


def _choice(review: ChangedTestsReview, run_id: str, is_group: deciders.IsGroup) -> list[Part]:
    acceptors, names = review.acceptors, wording.names(review.voters)
    if review.status is ReviewStatus.ACCEPTED:
        return [Text([Bold(f"{names} accepted these test changes."), " The new verdict is further down."])]
    if acceptors.denied:
        denial = f"Nobody can accept changed tests here: {short(acceptors.denied, 300)}."
        return [Text(f"{denial} Reply and ask for the code to be fixed instead.")]
    notes = [deciders.who_accepts(acceptors, is_group, review.voters)] * bool(acceptors.demands)
    notes += [f"Accepted so far by {names}."] * bool(review.voters)
    button = Button("Accept test changes", Press.ACCEPT_TESTS, f"{run_id} {review.changes.id}")
    if review.status is ReviewStatus.OUTDATED:
        # A chat's message isn't edited when that happens, so there the button explains it.
        return [
            Abridged([Text(CHOICE)], [SmallPrint([OUTDATED])]),
            Buttons([button]),
            Abridged([SmallPrint(notes)], []),
        ]
    return [Text(CHOICE), Buttons([button]), SmallPrint(notes)]
