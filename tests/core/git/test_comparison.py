"""Any two trees: the list of what changed is whole, and the patch turns the one into the other."""

import os
import random
import subprocess

from core.git.comparison import changed_files, listed_changes
from core.git.patches import patch_between
from tests.support import commit_files, git

NAMES = [b"a", b"a/b", b"a b/c d", b"end ", b'q"uo\\te', b"tab\t", b"line\nbreak", b"caf\xc3\xa9", b"caf\xe9"]
NAMES += [b"-dash", b":(glob)*", b"b/ b/x", b"dev/null", b"\xe2\x80\xaegnp.txt"]
LINES = [b"one\n", b"two\r\n", b"\n", b"\r", b"caf\xe9\n", b"trailing \n", b"no end", b"-- \n", b"\x0c\n"]
LINES += [
    b"diff --git a/a b/a\n",
    b"@@ -1 +1 @@\n",
    b"\\ No newline at end of file\n",
    b"a longer line\n" * 9,
]
MODES = [b"100644"] * 5 + [b"100755"] * 2 + [b"120000", b"160000"]


def run(folder, *arguments, stdin=b""):
    done = subprocess.run(["git", "-C", folder, *arguments], input=stdin, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def content(chance):
    text = b"".join(chance.choices(LINES, k=chance.randrange(8)))
    return text + b"\0" + chance.randbytes(40) if chance.random() < 0.2 else text


def edited(chance, files):
    files = dict(files)
    for _ in range(chance.randint(3, 8)):
        name, other = chance.choices(NAMES, k=2)
        mode, text = files.get(name) or (chance.choice(MODES), content(chance))
        match chance.choice(["write", "add", "mode", "ends", "move", "delete"]):
            case "write":
                files[name] = (mode, content(chance))
            case "add":
                files[name] = (mode, text + chance.choice(LINES))
            case "mode":
                files[name] = (chance.choice(MODES), text)
            case "ends":
                files[name] = (mode, text.replace(b"\n", b"\r\n"))
            case "move":
                files.pop(name, None)
                files[other] = (mode, text + chance.choice([b"", b"more\n"]))
            case "delete":
                files.pop(name, None)
    if b"a" in files and b"a/b" in files:
        del files[chance.choice([b"a", b"a/b"])]
    return files


def tree_of(folder, files):
    commit = [b"commit refs/heads/made\ncommitter T <t@example.com> 0 +0000\ndata 0\n"]
    for name, (mode, text) in files.items():
        quoted = b'"%s"' % b"".join(b"\\%03o" % each for each in name)
        if mode == b"160000":
            commit.append(b"M 160000 %040x %s\n" % (len(text) + 1, quoted))
        else:
            text = text.replace(b"\0", b"")[:50] + b"x" if mode == b"120000" else text
            commit.append(b"M %s inline %s\ndata %d\n%s\n" % (mode, quoted, len(text), text))
    run(folder, "fast-import", "--force", "--quiet", stdin=b"".join(commit))
    return run(folder, "rev-parse", "made^{tree}").decode()


async def test_the_patch_turns_the_base_into_the_snapshot(tmp_path):
    ours, theirs, chance = tmp_path / "ours.git", tmp_path / "theirs", random.Random(23)
    git(tmp_path, "init", "--bare", ours)
    git(tmp_path, "init", theirs)
    git(ours, "config", "core.quotePath", "false")
    files, seen = {}, set()
    old = tree_of(ours, files)
    for _ in range(40):
        new = tree_of(ours, files := edited(chance, files))
        # Their repository has only what the earlier patches gave it.
        patch = await patch_between(ours, old, new, 10**6)
        run(theirs, "apply", "--index", "--allow-empty", stdin=patch)
        assert run(theirs, "write-tree").decode() == new, patch

        changed = await changed_files(ours, old, new)
        names = run(ours, "diff-tree", "-r", "-z", "--name-only", old, new).split(b"\0")[:-1]
        assert {os.fsencode(each.path) for file in changed for each in file.versions} == set(names)
        seen |= {each.status for each in changed} | {"binary" for each in changed if each.added is None}
        old = new
    assert seen == {"added", "modified", "deleted", "renamed", "binary"}


async def test_a_result_says_what_counts_of_lines_cannot(tmp_path):
    kept = "".join(f"line {number}\n" for number in range(20))
    old = commit_files(tmp_path, {"dos": "a\nb\n", "end": "a", "run": "x\n", "typo": "a\n", "was": kept})
    (tmp_path / "was").unlink()
    (tmp_path / "run").chmod(0o755)
    (tmp_path / "link").symlink_to("run")
    new = commit_files(tmp_path, {"dos": "a\r\nb\r\n", "end": "a\n", "typo": "b\n", "is": kept + "1\n"})

    assert [
        (each.path, each.renamed_from, each.added, *each.remarks)
        for each in await listed_changes(tmp_path / ".git", old, new)
    ] == [
        ("dos", "", 2, "only line ends"),
        ("end", "", 1, "only line ends"),
        ("is", "was", 1),
        ("link", "", 1, "symbolic link"),
        ("run", "", 0, "now executable"),
        ("typo", "", 1),
    ]
