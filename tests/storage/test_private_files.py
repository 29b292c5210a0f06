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


def test_a_folder_that_is_everyones_stays_so_and_only_our_entries_close(tmp_path):
    tmp_path.chmod(0o1777)
    for name in ("sessions", "theirs"):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o755)
    make_data_folder(tmp_path)

    modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in (".", "theirs", "sessions", "caches")]
    assert modes == [0o1777, 0o755, 0o700, 0o700]


def test_a_folder_is_in_use_only_while_it_is_owned(tmp_path):
    with own_data_folder(tmp_path):
        assert is_in_use(tmp_path)
    assert (is_in_use(tmp_path), is_in_use(tmp_path / "gone")) == (False, False)
    assert not (tmp_path / "gone").exists()
