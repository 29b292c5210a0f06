import random
from codecs import BOM_UTF8

import pytest

from core.tools.files.seen import fingerprint
from core.tools.tool import ToolError
from tests.core.workspace.bench import SECRET, put


async def test_a_new_file_and_its_folders_appear_only_when_performed(bench, agent):
    action = await agent.prepare("write", path="docs/new/a.md", content="é\r\n")
    assert action.preview == "--- /dev/null\n+++ b/docs/new/a.md\n@@ -0,0 +1 @@\n+é\r\n"
    assert (action.path, (bench.checkout / "docs").exists()) == ("docs/new/a.md", False)
    await action.perform()
    assert (bench.checkout / "docs/new/a.md").read_bytes() == "é\r\n".encode()


async def test_only_a_file_that_was_seen_as_it_is_can_be_replaced(bench, agent):
    with pytest.raises(ToolError, match="already exists"):
        await agent.prepare("write", path="README.md", content="one")
    await agent.call("read", path="./README.md")
    await agent.call("write", path="README.md", content="one")
    await agent.call("write", path="README.md", content="two")
    put(bench.checkout, {"README.md": "three"})
    with pytest.raises(ToolError, match="has changed since you read it"):
        await agent.prepare("write", path="README.md", content="four")


async def test_a_file_that_appeared_after_the_preview_is_left_alone(bench, agent):
    action = await agent.prepare("write", path="new", content="mine")
    put(bench.checkout, {"new": ""})
    with pytest.raises(ToolError, match="changed in the meantime"):
        await action.perform()


async def test_the_preview_of_a_large_file_of_similar_lines_is_whole(bench, agent):
    put(bench.checkout, {"file": "a\nb\n" * 20_000})
    for offset in range(1, 40_000, 2000):
        await agent.call("read", path="file", offset=offset)
    action = await agent.prepare("write", path="file", content="a\nc\n" * 20_000)
    assert (action.preview.count("\n-b"), action.preview.count("\n+c")) == (20_000, 20_000)


async def test_a_name_cannot_forge_lines_of_the_preview(agent):
    action = await agent.prepare("write", path="a\n+b", content="")
    assert action.preview == "--- /dev/null\n+++ b/'a\\n+b'\n"


async def shown_lines(agent, path, **arguments):
    text = await agent.text("read", path=path, **arguments)
    return [line.partition("\t")[2] for line in text.split("\n") if line[:1].isdigit()]


def random_file(chance):
    pieces = [
        "a",
        "word",
        " ",
        "\t",
        "    ",
        "é",
        "€",
        "日本",
        "\f",
        "\u2028",
        "\ufffd",
        "\ufeff",
        "1\t",
        "`",
    ]
    pieces += chance.choice([[], [], [], ["\r"], [SECRET], ["x" * 2100], ["\0"]])
    ends = chance.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"], ["\n", "\r\n", "\r", "\r\r\n"]])
    lines = ("".join(chance.choices(pieces, k=chance.randrange(4))) for _ in range(chance.randrange(7)))
    text = "".join(line + chance.choice(ends) for line in lines) + chance.choice(["", "last"])
    codec = chance.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-be", "cp1252", "cp932"])
    if chance.random() < 0.1:
        return chance.randbytes(chance.randrange(30)), chance.choice([None, codec])
    return text.encode(codec, "ignore"), chance.choice([None, codec])


async def test_reading_any_file_and_writing_it_back_changes_no_byte_or_is_refused(bench, agent):
    chance, written = random.Random(1), 0
    for number in range(300):
        name, (content, encoding) = f"file{number}", random_file(chance)
        put(bench.checkout, {name: content})
        try:
            lines = await shown_lines(agent, name, encoding=encoding, limit=chance.choice([3, 9, 9, 9]))
            text = "\n".join(lines) + chance.choice(["", "\n"] if lines else [""])
            await agent.call("write", path=name, content=text, encoding=chance.choice([None, encoding]))
            written += 1
        except ToolError:
            pass
        assert (bench.checkout / name).read_bytes() == content, (content, encoding)
    assert 150 < written < 270


async def test_a_rewrite_changes_only_the_lines_that_differ(bench, agent):
    for name, content, sent, expected, kept in [
        ("a", b"a\r\nb\nc\r\n", "x\na\nB\nB\nc\nd\n", b"x\r\na\r\nB\nB\nc\r\nd\r\n", "line ends"),
        ("a", BOM_UTF8 + b"a\n", "\ufeffb", BOM_UTF8 + b"b\n", "final newline"),
        ("a", b"a\r\nb", "a\r\nb\r\nc\r\n", b"a\r\nb\r\nc", "lack of a final newline"),
        ("a", b"a\rb\r", "a\nc\nb\n", b"a\rc\rb\r", "line ends"),
        ("a", b"a\nb\n", "a\r\nb\r\n", b"a\nb\n", "line ends"),
        ("a", b"a\nb\n", "", b"", None),
        ("a", b"a\nb\r", "a\nb\nc\n", b"a\nb\r\nc\r", "line ends"),
        ("a", b"a", "a\r\nb", b"a\r\nb", None),
        ("a.py", b"a:\n\tb\n\tc\n", "a:\n  if:\n    b\n    c\n", b"a:\n\tif:\n\t\tb\n\t\tc\n", "kind of"),
        ("a.py", b"a:\n\tb\n", "a:\n\tb\nc:\n    d\n", b"a:\n\tb\nc:\n\td\n", "kind of"),
        ("a.py", b"a:\n  b\n", "a:\n\tb:\n\t\tc\n", b"a:\n  b:\n    c\n", "kind of"),
        ("a.c", b"{\n    a\n\tb\n}\n", "{\n    a\n        b\n};\n", b"{\n    a\n\tb\n};\n", "kind of"),
        ("Makefile", b"a:\n\tcc\n", "a:\n    cc\nb:\n    ld\n", b"a:\n\tcc\nb:\n\tld\n", "kind of"),
        ("a.txt", b"a\n\tb\n", "a\n    b\n    c\n", b"a\n\tb\n\tc\n", "kind of"),
        ("Makefile", b"a:\n    cc\n", "a:\n\tcc\n", b"a:\n\tcc\n", None),
        ("a.py", b"  a\n" * 4 + b"\tb\n", "  a\n" * 4 + "  b\n", b"  a\n" * 4 + b"  b\n", None),
        ("a.py", b'  a("""\n\tb\n""")\n', "  a(c)\n", b"  a(c)\n", None),
        ("a.md", b"```\na:\n\tcc\n```\n", "```\nb:\n  c: 1\n```\n", b"```\nb:\n  c: 1\n```\n", None),
        ("a.go", b"\ta\n", "  a\n  b = `\n  c\n`\n", b"\ta\n\tb = `\n  c\n`\n", "kind of"),
        ("a.yml", b"a:\n\tb: 1\n", "a:\n  b: 1\n", b"a:\n  b: 1\n", None),
    ]:
        put(bench.checkout, {name: content})
        await agent.call("read", path=name)
        said = await agent.text("write", path=name, content=sent)
        assert (bench.checkout / name).read_bytes() == expected, (content, sent)
        assert f"keeps its {kept}" in said if kept else "keeps" not in said, (content, sent)


async def test_lines_that_were_never_shown_can_be_kept_but_not_dropped(bench, agent):
    lines = [f"line {number}\n" for number in range(1, 31)]
    put(bench.checkout, {"file": "".join(lines)})
    # As in one step, where neither read knows of the other.
    reads = [await agent.prepare("read", path="file", offset=offset, limit=10) for offset in (1, 21)]
    for result in [await each.perform() for each in reads]:
        agent.seen |= result.seen
    await agent.prepare("write", path="file", content="".join(lines[5:25]))
    await agent.call("edit", path="file", old="line 15\n", new="a\nb\n")
    with pytest.raises(ToolError, match=r"never shown of file: lines 11-14, 17-21\."):
        await agent.prepare("write", path="file", content="new\n")
    await agent.call("read", path="file", offset=11, limit=11)
    await agent.call("write", path="file", content="new\n")


async def test_a_line_that_was_cut_or_redacted_is_never_written_as_it_was_shown(bench, agent):
    put(bench.checkout, {"file": f"a\nkey = {SECRET}\nb\n{'x' * 3000}\n"})
    lines = await shown_lines(agent, "file")
    await agent.call("edit", path="file", old="key", new="token")
    with pytest.raises(ToolError, match=r"lines 2, 4\. Use edit"):
        await agent.prepare("write", path="file", content="\n".join(lines))


async def test_reads_line_numbers_are_not_written(agent):
    with pytest.raises(ToolError, match="line number"):
        await agent.prepare("write", path="README.md", content=await agent.text("read", path="README.md"))


async def test_a_mark_from_an_older_log_stands_for_the_first_page(bench, agent):
    files = {"short": b"a\n", "long": b"a\n" * 2001}
    put(bench.checkout, files)
    agent.seen |= {name: fingerprint(content) for name, content in files.items()}
    await agent.call("write", path="short", content="b\n")
    with pytest.raises(ToolError, match="line 2001"):
        await agent.prepare("write", path="long", content="b\n")
