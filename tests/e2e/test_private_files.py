"""The operator's own secrets: which .env is read, and what git and other users can get at."""

import stat

import pytest

from tests.e2e.service import Service
from tests.e2e.world import open_world
from tests.standins.model import call
from tests.support import commit_files, git

TOKEN = "ghp_" + "a1B2" * 9


class Elsewhere(Service):
    """Its commands run in its folder, and name a config that may be in another."""

    config_file = None

    def write_config(self):
        """The test does."""

    async def _spawn(self, arguments, output, errors):
        return await super()._spawn([*arguments, "--config", str(self.config_file)], output, errors)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def staged(clone):
    git(clone, "add", "-A")
    return git(clone, "diff", "--cached", "--name-only").split()


async def test_a_service_in_a_clone_reads_only_its_own_env_and_leaves_nothing_open(tmp_path):
    async with open_world(tmp_path, started=False, postgres=False) as world:
        home, other, own = world.service.folder, tmp_path / "other-app", world.service
        commit_files(home, {"README": "Ours.\n"})
        own.config["database"] = {"url": f"sqlite:///{home}/smith.db"}
        own.write_config()
        own.data.mkdir()
        own.data.chmod(0o755)
        other.mkdir()
        (other / ".env").write_text(
            f"SLACK_SIGNING_SECRET={'s' * 32}\nTHREADSMITH_SERVER__DATA_DIR=/dev/null\n"
        )
        world.service = Elsewhere(other, own.config, own.variables)
        world.service.config_file = home / "threadsmith.toml"
        await world.start()

        root = await world.ask(call("bash", command="touch new; stat -c %a new notes.txt"), "Looked.")
        await world.slack.wait_for(root, "Looked.")
        assert (await world.service.run("backup", str(home / "smith.zip")))[0] == 0

        assert world.results(root)[-1].startswith("644\n644\n")
        assert [mode(home / f"smith.db{ending}") for ending in ("", "-wal", "-shm")] == [0o600] * 3
        assert (mode(own.data), mode(own.data / "service.lock")) == (0o700, 0o600)
        assert staged(home) == ["threadsmith.toml"]


async def test_another_apps_tokens_are_not_used_to_sign_in(tmp_path):
    async with open_world(tmp_path, started=False, transport=None, postgres=False) as world:
        own, other, slack = world.service, tmp_path / "other-app", world.slack
        own.write_config()
        own.data.mkdir()
        (own.data / "threadsmith.db").touch()
        (own.data / "threadsmith.db").chmod(0o644)
        other.mkdir()
        (other / ".env").write_text(f"SLACK_BOT_TOKEN={slack.bot_token}\nSLACK_APP_TOKEN={slack.app_token}\n")
        world.service = Elsewhere(other, own.config, own.variables)
        world.service.config_file = own.folder / "threadsmith.toml"
        await world.start()

        assert "without Slack" in world.service.log
        assert mode(own.data / "threadsmith.db") == 0o600


@pytest.mark.parametrize(
    ("tracked", "refusal"),
    [
        ({"README": "Ours."}, ""),
        ({".env": "A=1"}, "git rm --cached .env"),
        ({".gitignore": "!.*"}, "lets git"),
    ],
)
async def test_init_in_a_clone_changes_no_tracked_file_and_leaves_no_secret(tmp_path, tracked, refusal):
    commit_files(tmp_path, tracked)
    service = Elsewhere(tmp_path, {}, {})
    service.config_file = tmp_path / "threadsmith.toml"
    code, _, errors = await service.run("init", "--no-prepare", "--repo", f"http://me:{TOKEN}@127.0.0.1/shop")

    assert code == bool(refusal) and refusal in errors
    assert any(TOKEN in each.read_text() for each in tmp_path.glob(".env")) == (not refusal)
    assert staged(tmp_path) == ([] if refusal else ["threadsmith.toml"])
    assert TOKEN not in git(tmp_path, "diff", "--cached")
