import subprocess
import tempfile

import pytest

from core.config.forge import Commits
from core.errors import WorkspaceError
from core.git.commits import Graph, check_signing
from tests.support import commit_files, git


async def test_a_gpg_key_gives_a_signature_that_git_verifies(tmp_path, monkeypatch):
    parent = commit_files(tmp_path, {"a": "a"})
    # pytest's own folder is too deep for the socket of gpg's agent.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        monkeypatch.setenv("GNUPGHOME", home)
        making = [
            "gpg",
            "--batch",
            "--passphrase",
            "",
            "--quick-generate-key",
            "smith@example.com",
            "ed25519",
        ]
        subprocess.run(making, check=True, capture_output=True)
        try:
            graph, author = Graph(tmp_path / ".git"), Commits(gpg_key="smith@example.com", gpg_home=home)
            commit = await graph.commit(await graph.tree_of(parent), [parent], "Signed", author)
            assert git(tmp_path, "log", "-1", "--format=%G?", commit) == "G"
        finally:
            subprocess.run(["gpgconf", "--kill", "all"], check=True)


async def test_a_key_that_cannot_sign_is_explained(tmp_path):
    with pytest.raises(WorkspaceError, match=r"couldn't sign the commit: .* no passphrase"):
        await check_signing(Commits(ssh_key=tmp_path / "missing"))
