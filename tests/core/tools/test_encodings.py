import pytest

from core.tools.files import conventions
from core.tools.tool import ToolError
from tests.core.workspace.bench import put

RULES = {
    ".gitattributes": "*.ps1 working-tree-encoding=UTF-16LE-BOM eol=crlf\n"
    "*.pas encoding=cp1252\n*.raw -text\n",
    ".editorconfig": "root = true\n[*.{bat,raw}]\nend_of_line = CRLF\n[old/**.ini]\ncharset = latin1 ; why\n"
    "[*.cs]\ncharset = utf-8-bom\n[v{1..3}]\ncharset = utf-16be\n[[z-a]]\ncharset = latin1\nnonsense\n",
    "old/new/.editorconfig": "[*]\ncharset = unset\n",
    "apart/.editorconfig": "root = true\n",
}


async def test_a_file_is_made_read_and_changed_as_the_repository_declares(bench, agent):
    put(bench.checkout, RULES)
    for name, codec, start, end in [
        ("a.ps1", "utf-16-le", "\ufeff", "\r\n"),
        ("src/a.pas", "cp1252", "", "\n"),
        ("src/a.bat", "utf-8", "", "\r\n"),
        ("a.raw", "utf-8", "", "\n"),
        ("old/deep/a.ini", "latin-1", "", "\n"),
        ("old/new/a.ini", "utf-8", "", "\n"),
        ("a.cs", "utf-8", "\ufeff", "\n"),
        ("apart/a.cs", "utf-8", "", "\n"),
        ("v2", "utf-16-be", "\ufeff", "\n"),
        ("v4", "utf-8", "", "\n"),
    ]:
        await agent.call("write", path=name, content="café\n")
        assert await agent.text("read", path=name) == "1\tcafé"
        action = await agent.prepare("edit", path=name, old="café", new="thé\ncrème")
        assert action.preview.replace("\r", "").replace("\ufeff", "").endswith("-café\n+thé\n+crème\n")
        await action.perform()
        assert (bench.checkout / name).read_bytes() == f"{start}thé{end}crème{end}".encode(codec), name


async def test_a_utf8_file_under_a_rule_for_another_encoding_stays_utf8(bench, agent):
    put(bench.checkout, RULES | {"a.pas": "café\n", "v1": "even"})
    await agent.call("edit", path="a.pas", old="café", new="thé")
    assert (bench.checkout / "a.pas").read_text() == "thé\n"
    assert await agent.text("read", path="v1") == "1\teven"


async def test_a_change_that_would_damage_a_file_is_refused(bench, agent):
    files = {
        "a.pas": b"caf\xe9\n",
        "odd.pas": b"\x81 a\n",
        "utf8": "café\n".encode(),
        "sjis": "表a\n".encode("cp932"),
        "twice": b"\x87\x90 a\n",
        "wide": "a\n".encode("utf-16-le"),
    }
    put(bench.checkout, RULES | files)
    for name, old, new, encoding, reason in [
        ("a.pas", "café", "→", None, "in cp1252, which has no '→'"),
        ("a.pas", "caf", "é", "utf-8", "not valid utf-8"),
        ("a.pas", "caf", "é", "cp850", "reads as cp1252"),
        ("odd.pas", "a", "é", None, r"can't be read as cp1252, which \.gitattributes names"),
        ("utf8", "caf", "é", "cp1252", "reads as utf-8.* use a command"),
        ("sjis", "\\", "/", None, "middle of a character"),
        ("sjis", "a", "‾", "shift_jis", "would alter that text"),
        ("twice", "a", "b", "cp932", "would alter other bytes"),
        ("wide", "a", "bc", None, "binary file"),
        *(("utf8", "a", "b", each, "unknown encoding") for each in ("nope", "zlib", "punycode", "a\0")),
    ]:
        with pytest.raises(ToolError, match=reason):
            await agent.call("edit", path=name, old=old, new=new, encoding=encoding)
    assert {name: (bench.checkout / name).read_bytes() for name in files} == files


async def test_a_remembered_encoding_is_named_and_a_wrong_one_for_utf8_is_forgotten(bench, agent):
    put(bench.checkout, {"utf8": "café\n", "old": b"caf\xe9\n"})
    assert "is valid UTF-8" in await agent.text("read", path="utf8", encoding="latin-1")
    with pytest.raises(ToolError, match="never shown"):
        await agent.prepare("write", path="utf8", content="né cafÃ©\n")
    assert await agent.text("edit", path="utf8", old="caf", new="né caf") == "Edited utf8 at line 1."
    assert (bench.checkout / "utf8").read_text() == "né café\n"
    await agent.call("read", path="old", encoding="cp1252")
    for tool, more in [("read", {}), ("edit", {"old": "caf", "new": "th"}), ("write", {"content": "é"})]:
        assert "[In cp1252, which an earlier call named" in await agent.text(tool, path="old", **more)


async def test_a_bom_outranks_the_call_and_the_result_says_so(bench, agent):
    put(bench.checkout, {"file": "a\n".encode("utf-16")})
    await agent.call("read", path="file")
    assert "stays in utf-16" in await agent.text("write", path="file", content="é\n", encoding="utf-8")
    assert (bench.checkout / "file").read_bytes() == "é\n".encode("utf-16")


async def test_an_editorconfig_can_neither_lead_outside_nor_hang_a_call(bench, agent, monkeypatch):
    put(bench.root, {"outside": "[*]\ncharset = latin1\n"})
    (bench.checkout / ".editorconfig").symlink_to(bench.root / "outside")
    await agent.call("write", path="file", content="é")
    assert (bench.checkout / "file").read_bytes() == "é".encode()
    monkeypatch.setattr(conventions, "MATCH_SECONDS", 0.05)
    put(bench.checkout, {"slow/.editorconfig": f"[{'{a,aa,*}' * 40}?b]\ncharset = latin1\n"})
    with pytest.raises(ToolError, match="take too long"):
        await agent.prepare("write", path="slow/" + "a" * 200 + "bc", content="")
