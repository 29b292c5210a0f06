"""What git and the machine's other users can get at."""

import stat

import pytest

from storage.data_folder import is_in_use, make_data_folder, own_data_folder
from storage.private_files import keep_out_of_git
from tests.support import commit_files, git


@pytest.mark.parametrize("rules", ["", "!*\n", "/se*\n!se*"])
def test_a_file_stays_out_of_git_whatever_its_name_and_the_clones_own_rules(tmp_path, rules):
    commit_files(tmp_path, {"deep [1]/.gitignore": rules})
    folder = tmp_path / "deep [1]"
    for _ in range(2):
        keep_out_of_git(folder, ["secret *.zip"])
    for name in ("secret *.zip", "secret b.zip"):
        (folder / name).touch()

    git(tmp_path, "add", "-A")
    assert git(folder, "ls-files", "*.zip") == "secret b.zip"
    assert (folder / ".gitignore").read_text().count(".zip") == bool(rules)


@pytest.mark.parametrize(
    ("before", "other", "after"),
    [
        (0o755, "lost+found", 0o700),
        (0o755, "public_html", 0o755),
        (0o1777, "lost+found", 0o1777),
        (0o2775, "lost+found", 0o2775),
    ],
)
def test_a_folder_that_is_shared_or_holds_other_things_stays_so_and_our_entries_close(
    tmp_path, before, other, after
):
    (folder := tmp_path / "data").mkdir()
    for name in ("sessions", other):
        (folder / name).mkdir()
        (folder / name).chmod(0o755)
    folder.chmod(before)
    with own_data_folder(folder):
        modes = [stat.S_IMODE((folder / name).stat().st_mode) for name in (".", other, "sessions")]

    assert modes == [after, 0o755, 0o700]
    assert after == 0o700 or (folder / "caches").stat().st_mode & 0o777 == 0o700


def test_a_command_of_another_user_locks_the_service_out_of_nothing(tmp_path, monkeypatch):
    (folder := tmp_path / "data").mkdir()
    folder.chmod(0o770)
    monkeypatch.setattr("os.getegid", lambda: folder.stat().st_gid + 1)
    make_data_folder(folder)

    assert (stat.S_IMODE(folder.stat().st_mode), list(folder.iterdir())) == (0o770, [])


def test_a_folder_is_in_use_only_while_it_is_owned(tmp_path):
    with own_data_folder(tmp_path):
        assert is_in_use(tmp_path)
    assert (is_in_use(tmp_path), is_in_use(tmp_path / "gone")) == (False, False)
    assert not (tmp_path / "gone").exists()
