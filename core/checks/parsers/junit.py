"""Reads JUnit reports, which the code under test can write as it likes."""

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring
from junitparser import Skipped, TestCase

from core.checks.parsers.cases import Case, case, is_script, place_in
from core.errors import ThreadsmithError

LARGEST_REPORT = 20_000_000
MOST_CASES = 100_000
DEEPEST_SUITE = 50
Clean = Callable[[str], str]


class BadReport(ThreadsmithError):
    """The message completes "its report …"."""


def read_cases(content: bytes, clean: Clean = str) -> list[Case]:
    """`clean` sees every text before it is cut."""
    if content.count(b"<testcase") > MOST_CASES:
        raise BadReport(f"has more than {MOST_CASES:,} tests")
    try:
        root = fromstring(content, forbid_dtd=True)
    except DefusedXmlException:
        raise BadReport("declares a document type or entities, which aren't read") from None
    except (ParseError, LookupError, ValueError):
        raise BadReport("is not well-formed XML") from None
    if root.tag not in ("testsuites", "testsuite"):
        raise BadReport("is not JUnit XML")
    return list(_walk(root, (), clean))


def _walk(suite: Element, trail: tuple[str, ...], clean: Clean) -> Iterator[Case]:
    if len(trail) > DEEPEST_SUITE:
        raise BadReport(f"nests suites more than {DEEPEST_SUITE} deep")
    # By element, because junitparser's own iteration passes over the tests that Node puts outside any suite.
    for child in suite:
        if child.tag == "testcase":
            yield _case(child, trail, clean)
        elif child.tag in ("testsuite", "testsuites"):
            yield from _walk(child, (*trail, child.get("name", "")), clean)


def _case(element: Element, trail: tuple[str, ...], clean: Clean) -> Case:
    test = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
    # Node gives every test the class "test".
    owners = trail if test.classname == "test" else (test.classname,)
    name = clean("::".join(filter(None, (*owners, test.name)))) or "(unnamed)"
    # Node and Vitest report a whole file as a test of its name. A linter's case for a file is a real one.
    is_file = owners in ((), (test.name,)) and is_script(test.name or "")
    if not (results := test.result):
        return case(name, "passed", is_file=is_file and test.classname == "test")
    problem = next((each for each in results if not isinstance(each, Skipped)), None)
    if problem is None or any(each.type == "todo" for each in results):
        return case(name, "skipped")
    message, trace = clean(problem.message or ""), clean(problem.text or "").strip()
    declared = clean(":".join(filter(None, (element.get("file"), element.get("line")))))
    if is_file:
        name = clean(test.name)
    elif is_file := message == "collection failure":
        message = trace.rpartition("\n")[2].removeprefix("E ")
    return case(name, "failed", message or trace, place_in(trace) or declared, is_file=is_file)
