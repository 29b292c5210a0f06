import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.tools.files.indentation import Indentation
from core.tools.files.matching import find, splice
from core.tools.tool import ToolError
from tests.core.workspace.bench import SECRET, put

AROUND = st.text(max_size=40).map(lambda text: text.replace("<", ""))
WORDS = st.lists(st.text("abé", min_size=1, max_size=4), min_size=1, max_size=4)
BLANKS = st.text(" \t", max_size=3)


def matches(text, old, new, name="file", overlapping=True):
    return find(text, old, new, Indentation(name, text.split("\n")), overlapping=overlapping)


def edited(text, old, new, name="file"):
    (only,) = matches(text, old, new, name)
    return splice(text, [only])


@given(AROUND, AROUND, st.text("ab \té"), st.text("ab \té"))
def test_edit_leaves_other_text_alone(before, after, old, new):
    assert edited(f"{before}<{old}>{after}", f"<{old}>", f"<{new}") == f"{before}<{new}{after}"


@given(WORDS, WORDS, BLANKS, BLANKS)
def test_a_loose_match_takes_the_files_indentation(old, new, indent, trailing):
    def lines(words, indent, trailing=""):
        return "".join(f"{indent}<{word}>{trailing}\n" for word in words)

    new = [word.upper() for word in new]
    text = lines(old, indent, trailing) + "last\n"
    assert edited(text, lines(old, " " * 8), lines(new, " " * 8)) == lines(new, indent) + "last\n"


@given(st.text("ab\n", max_size=30), st.text("ab\n", min_size=1, max_size=3), st.text("abc\n", max_size=3))
def test_replacing_all_exact_matches_agrees_with_the_standard_library(text, old, new):
    text += old
    assert splice(text, matches(text, old, new, overlapping=False)) == text.replace(old, new)


async def test_line_ends_the_bom_and_the_final_newline_follow_the_file(bench, agent):
    for content, old, new, expected in [
        (b"a\r\nb\r\n", "\nb", "\nc\nd", b"a\r\nc\r\nd\r\n"),
        (b"a \r\nb \r\nc", "a\nb", "x", b"x\r\nc"),
        (b"a \r\nb \r\nc", "a\nb", "a\nx\nb", b"a \r\nx\r\nb \r\nc"),
        (b"a\nb\nc\r\nd\n", "c\nd", "e\nf", b"a\nb\ne\r\nf\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "x\na\nb\nc\n", b"x\r\na\r\nb\nc\r\nd\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\nb\n", "a", "a\r\nx", b"a\nx\nb\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\nb", "b\n", "c\n", b"a\nc"),
        (b"a\r\nb\r\n", "b\n", "c", b"a\r\nc\r\n"),
        (b"\xef\xbb\xbf  a\n", "\ta", "\tb", b"\xef\xbb\xbf  b\n"),
        (b"\xef\xbb\xbfa\n", "\ufeffa", "b", b"\xef\xbb\xbfb\n"),
        (b"caf\xe9 = 1\n", "= 1", "= 2", b"caf\xe9 = 2\n"),
        # These change nothing else, so they are meant.
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\nb\n", "a\n", "a\r\n", b"a\r\nb\n"),
        (b"a\nb", "b", "b\n", b"a\nb\n"),
        (b"\ta\n\tb\n", "\ta", "    a", b"    a\n\tb\n"),
    ]:
        put(bench.checkout, {"file": content})
        await agent.call("edit", path="file", old=old, new=new)
        assert (bench.checkout / "file").read_bytes() == expected, (content, old, new)


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "expected"),
    [
        ("a.py", "\tif a:\n\t\tb\n", "if a:\n    b", "if c:\n    d\n\ne", "\tif c:\n\t\td\n\n\te\n"),
        ("a.py", "if a:\n\tb\n", "    b", "    if c:\n        d", "if a:\n\tif c:\n\t\td\n"),
        ("a.py", "if a:\n\t\tb\n", "    b", "    if c:\n      d", "if a:\n\t\tif c:\n\t\t\td\n"),
        ("a.py", "\tif a:\n\t\tb\n", "        b", "        b\n    c", "\tif a:\n\t\tb\n\tc\n"),
        ("a.py", "if a:\n\tb\n", "b", "if c:\n        d", "if a:\n\tif c:\n\t\td\n"),
        ("a.py", "if a:\n\tb\n", "\tb", "\tb\n    c", "if a:\n\tb\n\tc\n"),
        ("a.py", "if a:\n\tb\nc\n", "c\n", "if c:\n  d\n", "if a:\n\tb\nif c:\n\td\n"),
        ("a.js", "a {\n  b\n}\n", "\tb", "\tc {\n\t\td\n\t}", "a {\n  c {\n    d\n  }\n}\n"),
        ("a.js", "a {\n  b\n}\n", "}", "}\nc {\n\td\n}", "a {\n  b\n}\nc {\n  d\n}\n"),
        ("a.c", "\tf(a);\n", "    f(a);", "    f(a,\n      b);", "\tf(a,\n\t  b);\n"),
        ("a.c", "\ta\nb\n", "b", "/*\n * b\n */", "\ta\n/*\n * b\n */\n"),
        ("a.go", "\ta\nb\n", "b", "b = `\n  key: 1\n`", "\ta\nb = `\n  key: 1\n`\n"),
        ("a.go", "\ta\n" * 9 + "  x: 1\n", "x: 1", "x: 1\n  y: 2", "\ta\n" * 9 + "  x: 1\n  y: 2\n"),
        ("a.sh", "  a\nb\n", "b", "cat <<-END\n\tb\nEND", "  a\ncat <<-END\n\tb\nEND\n"),
        ("a.go", "\ta\n\tb = `\nx: 1\n`\n", "x: 1", "x:\n  y: 2", "\ta\n\tb = `\nx:\n  y: 2\n`\n"),
        ("a.go", "\ta\n", "    a", "    a = `\n    x: 1\n`\n    b", "\ta = `\n    x: 1\n`\n\tb\n"),
        ("a.sh", "\ta\ncat <<END\nx\nEND\n", "x", "x:\n  y", "\ta\ncat <<END\nx:\n  y\nEND\n"),
        ("a.py", '  a = """\nb:\n"""\n', "b:", "b:\n\tcc", '  a = """\nb:\n\tcc\n"""\n'),
        ("a.py", '  a("""\n\tb\n\tc\n""")\n', '  a("""\n\tb\n\tc\n""")', "  a(d)", "  a(d)\n"),
        ("a.py", "  a\n", "a", "a = 'b\\\n\tc'", "  a = 'b\\\n\tc'\n"),
        ("a.py", "    a\n\treturn a\n", "\treturn a", "    return a + b", "    a\n    return a + b\n"),
        ("a.rs", '\ta(r#"\nx\n"#)\n', "x", "x\n  y", '\ta(r#"\nx\n  y\n"#)\n'),
        ("a.cc", '\ta(R"(\nx\n)")\n', "x", "x\n  y", '\ta(R"(\nx\n  y\n)")\n'),
        ("a.mk", "define A\nx:\nendef\n", "x:", "x:\n  y", "define A\nx:\n  y\nendef\n"),
        # None of these opens a string.
        ("a.c", "`a' 1 << BITS\n\tx\n", "x", "x\n    y", "`a' 1 << BITS\n\tx\n\ty\n"),
        ("a.go", "a(\"`\") // `\nb('`')\n\tx\n", "x", "x\n    y", "a(\"`\") // `\nb('`')\n\tx\n\ty\n"),
        ("a.md", "- a\n  - b\nc\n", "c", "all:\n\tcc", "- a\n  - b\nall:\n\tcc\n"),
        ("a.yml", "a:\n  b: 1\n", "b: 1", "b:\n\t\tc: 1", "a:\n  b:\n    c: 1\n"),
        ("Makefile", "a:\n\tcc\n", "cc\n", "cc\n\nb: a\n  ld\n", "a:\n\tcc\n\nb: a\n\tld\n"),
        ("Makefile", "a:\n\tcc\nX=1\n", "X=1", "X := \\\n    1", "a:\n\tcc\nX := \\\n    1\n"),
        ("Makefile", "X = \\\n    1\nb:\n", "b:", "b:\n\tld", "X = \\\n    1\nb:\n\tld\n"),
        (
            "Makefile",
            "a:\n\tcc\n",
            "cc\n",
            "cc\nifdef A\n  X = 1\nendif",
            "a:\n\tcc\nifdef A\n  X = 1\nendif",
        ),
        (
            "Makefile",
            "a:\n\tcc\n",
            "    cc\n",
            "    ld\nifdef A\n    X = 1\n",
            "a:\n\tld\nifdef A\n    X = 1\n",
        ),
    ],
)
def test_new_lines_are_indented_as_the_file_is_unless_that_changes_their_meaning(
    name, text, old, new, expected
):
    assert edited(text, old, new, name) == expected


def test_lines_that_are_nested_differently_do_not_match():
    assert matches("if a:\n    b\nc\n", "b\nc\n", "x\n")[0].start == 10
    assert matches("if a:\n    b\nc\n", "  b\n  c\n", "x\n") == []


def test_a_loose_match_moves_every_line_alike_or_is_refused():
    text = "class A:\n    def f():\n        if a:\n            b\n"
    assert edited(text, "    if a:\n        b", "    c\n\ndef g():\n    d") == (
        "class A:\n    def f():\n        c\n\n    def g():\n        d\n"
    )
    assert matches(text, "    if a:\n    b", "c") == []
    with pytest.raises(ToolError, match="not every line of `new` can move"):
        matches("a\nb\n", "    a\n    b", "    a\n  c")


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
