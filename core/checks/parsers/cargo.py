"""Reads the output of `cargo test`."""

import re
from collections.abc import Iterator

from core.checks.parsers.cases import Case, Tally, case, place_in, tally
from core.checks.parsers.lines import STATUSES, counted, first, headed_by, lines

_BINARY = r"\A|^ +Running (unittests )?(\S+) \(\S*?([^/\s]+)-[0-9a-f]{16}\S*\)$|^ +Doc-tests \S+$"


def read_cargo(text: str) -> Iterator[Tally]:
    if crates := dict.fromkeys(found[1] for found in lines(r"^error: could not compile `([^`\n]+)`", text)):
        error = first(r"^(error(?:\[\w+\])?: .*(?:\n +--> .*)?)", text)
        message = error.partition("\n")[0]
        yield tally(case(crate, "failed", message, place_in(error), is_file=True) for crate in crates)
    for found, said in headed_by(_BINARY, f"\n{text}"):
        binary = _label(found)
        if totals := lines(r"^test result: .*", said):
            yield tally(_tests(binary, said), counted(" ".join(line[0] for line in totals)))
        elif binary and (crash := first(r"process didn't exit successfully: .*\((.*)\)$", said)):
            cause = first(r"^(thread '.* has overflowed its stack)", said) or crash
            yield tally([*_tests(binary, said), case(binary, "failed", cause, is_file=True)])


def _label(found: re.Match[str]) -> str:
    """Tests of several binaries may share a name. Those of documentation are named after their file."""
    is_unit, source, name = found.groups()
    if not is_unit:
        return source or ""
    return name if source.endswith("lib.rs") else f"{name} ({source})"


def _tests(binary: str, said: str) -> Iterator[Case]:
    outputs = {found[1]: rest for found, rest in headed_by(r"^---- (.*) stdout ----$", said)}
    # With --nocapture there are no such sections.
    panics = {found[1]: found[0] for found in lines(r"^thread '(.*?)' .*panicked at .*\n.*", said)}
    result = (
        r"^(?:test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\.|(\S+) ---) (ok|FAILED|ignored)\b"
    )
    for found in lines(result, said):
        test = found[1] or found[2]
        output = (outputs.get(test) or panics.get(test, "")).partition("\nfailures:")[0]
        before, _, panic = output.partition(" panicked at ")
        message = re.split(r"\n(?:note: run with|stack backtrace)", panic.partition("\n")[2] or before)[0]
        # A doc test is named after its line, which any edit above it moves.
        name = "::".join(filter(None, (binary, re.sub(r" \(line \d+\)", "", test))))
        yield case(name, STATUSES[found[3].lower()], " ".join(message.split()), place_in(panic))
