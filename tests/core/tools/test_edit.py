from codecs import BOM_UTF8

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.tools.matching import find, splice
from core.tools.tool import ToolError
from tests.core.workspace.bench import SECRET, put

AROUND = st.binary(max_size=40).map(lambda content: content.replace(b"<", b""))
WORDS = st.lists(st.text("abé", min_size=1, max_size=4), min_size=1, max_size=4)
BLANKS = st.text(" \t", max_size=3)


def edited(content, old, new):
    (only,) = find(content, old, new, overlapping=True)
    return splice(content, [only])


@given(AROUND, AROUND, st.text("ab \té"), st.text("ab \té"))
def test_edit_leaves_other_bytes_alone(before, after, old, new):
    needle = f"<{old}>".encode()
    assert edited(before + needle + after, needle, new.encode()) == before + new.encode() + after


@given(WORDS, WORDS, BLANKS, BLANKS, st.sampled_from(["\n", "\r\n"]), st.sampled_from([b"", BOM_UTF8]))
def test_a_loose_match_takes_the_files_indentation_and_line_ends(old, new, indent, trailing, line_end, bom):
    def file(words, trailing):
        lines = (f"{indent}<{word}>{trailing}{line_end}" for word in words)
        return bom + "".join(lines).encode() + b"\xff last" + line_end.encode()

    def typed(words):
        return "".join(f"        <{word}>\n" for word in words).encode()

    assert edited(file(old, trailing), typed(old), typed(new)) == file(new, "")


@given(st.text("ab\n", max_size=30), st.text("ab\n", min_size=1, max_size=3), st.text("abc\n", max_size=3))
def test_replacing_all_exact_matches_agrees_with_the_standard_library(content, old, new):
    content, old, new = (content + old).encode(), old.encode(), new.encode()
    assert splice(content, find(content, old, new, overlapping=False)) == content.replace(old, new)


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a\r\nb\r\n", b"\nb", b"\nc\nd", b"a\r\nc\r\nd\r\n"),
        (b"a \r\nb \r\nc", b"a\nb", b"x", b"x\r\nc"),
        (b"a\nb\nc\r\nd\n", b"c\nd", b"e\nf", b"a\nb\ne\r\nf\n"),
        (b"a\r\nb\r\n", b"a\r\n", b"a\n", b"a\nb\r\n"),
        (b"\tif a:\n\t\tb\n", b"if a:\n    b", b"if c:\n    d\n\ne", b"\tif c:\n\t\td\n\n\te\n"),
        (b"a\nb", b"b\n", b"c\n", b"a\nc\n"),
    ],
)
def test_line_ends_and_indentation_follow_the_file(content, old, new, expected):
    assert edited(content, old, new) == expected


def test_lines_that_are_nested_differently_do_not_match():
    assert find(b"if a:\n    b\nc\n", b"b\nc\n", b"x\n", overlapping=True)[0].start == 10
    assert find(b"if a:\n    b\nc\n", b"  b\n  c\n", b"x\n", overlapping=True) == []


async def test_an_edit_shows_its_diff_and_keeps_the_mode(bench, agent):
    put(bench.checkout, {"run": "#!/bin/sh\necho old\n"})
    action = await agent.prepare("edit", path="run", old="old", new="new")
    assert action.preview == "--- a/run\n+++ b/run\n@@ -1,2 +1,2 @@\n #!/bin/sh\n-echo old\n+echo new\n"
    assert (bench.checkout / "run").read_text() == "#!/bin/sh\necho old\n"
    assert (await action.perform()).text == "Edited run at line 2."
    assert await agent.text("bash", command="./run") == "new\n[Exit code 0.]"


async def test_several_matches_are_named_unless_all_are_wanted(bench, agent):
    put(bench.checkout, {"file": "x\ny\nx\naaa\n"})
    with pytest.raises(ToolError, match=r"at lines 1 and 3\. Include a neighbouring line"):
        await agent.prepare("edit", path="file", old="x", new="z")
    with pytest.raises(ToolError, match="at lines 4 and 4"):
        await agent.prepare("edit", path="file", old="aa", new="z")
    await agent.call("edit", path="file", old="x", new="z", all=True)
    assert (bench.checkout / "file").read_text() == "z\ny\nz\naaa\n"


async def test_a_miss_shows_the_closest_lines_unless_a_rule_protects_them(bench, agent):
    put(bench.checkout, {"file": f"one\ntwo\nrate = 100\n{SECRET}\nfive\n"})
    with pytest.raises(ToolError, match=r"exactly:\n2\ttwo\n3\trate = 100\n4\t\[redacted\]$"):
        await agent.prepare("edit", path="file", old="rate = 10O", new="x")
    agent.forbidden = ("file",)
    with pytest.raises(
        ToolError, match=r"^`old` is not in file\. Read the file and copy the text exactly\.$"
    ):
        await agent.prepare("edit", path="file", old="rate = 10O", new="x")


async def test_edits_that_cannot_work_are_refused(bench, agent):
    put(bench.checkout, {"file": "a" * 20_000})
    for old, new, reason in [("", "x", "is empty"), ("a", "a", "the same"), ("a", "b", "more than 10,000")]:
        with pytest.raises(ToolError, match=reason):
            await agent.prepare("edit", path="file", old=old, new=new, all=True)


async def test_a_file_that_changed_after_the_preview_is_left_alone(bench, agent):
    action = await agent.prepare("edit", path="README.md", old="Shop", new="Store")
    put(bench.checkout, {"README.md": "# Shop\nMore\n"})
    assert (await agent.prepare("edit", path="README.md", old="Shop", new="Store")).basis != action.basis
    with pytest.raises(ToolError, match="changed in the meantime"):
        await action.perform()
    assert (bench.checkout / "README.md").read_text() == "# Shop\nMore\n"
