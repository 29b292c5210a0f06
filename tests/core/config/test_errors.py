import pytest

from bot.config import load
from core.config.files import LARGEST_FILE
from core.errors import ConfigError

SECRET = "ghp_" + "a1B2" * 9
SHOP = '[projects.shop]\nrepo = "/srv/shop"\n'
# At this size a quadratic reader runs into the tests' time limit.
MANY = LARGEST_FILE // 5


def complaint(folder, content="", name="threadsmith.toml"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ConfigError) as raised:
        load()
    assert "\n" not in str(raised.value) and len(str(raised.value)) < 400
    return str(raised.value).removeprefix(f"{folder}/")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[project.shop]", "unknown key 'project'; did you mean 'projects'?"),
        ("server.prot = 1", "server: unknown key 'prot'; did you mean 'port'?"),
        (SHOP + "budget.step = 1", "projects.shop.budget: unknown key 'step'; did you mean 'steps'?"),
        ("server = { port = 1, Port = 2 }", "server: 'port' is given twice"),
        ("[projects.shop]", "projects.shop.repo: is required"),
        (SHOP + 'channels = "#dev"', 'projects.shop.channels: must be a list, like ["a", "b"]'),
        ('projects.shop = "/srv/shop"', "projects.shop: must be a table, like [projects.shop]"),
        ('server.public_url = "http://[::1"', "server.public_url: is not a URL: invalid IPv6 address"),
        (
            "limits.approval_ttl = 3",
            "limits.approval_ttl: 3 is not a duration; write it like 90s, 15m, 12h or 7d",
        ),
        (
            'server.data_dir = "~no-one/x"',
            "server.data_dir: names an unknown user after ~, or a link that leads to itself",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(folder, content, message):
    assert complaint(folder, content) == f"threadsmith.toml: {message}"


@pytest.mark.parametrize("name", ["SERVER__PORT", "SERVER__PROT", "SERVR__PORT"])
def test_a_mistake_in_a_variable_blames_the_variable_and_not_the_file(folder, monkeypatch, name):
    monkeypatch.setenv(f"THREADSMITH_{name}", "eighty")

    assert complaint(folder, SHOP).startswith(f"THREADSMITH_{name}: ")


def test_a_mistake_in_the_file_does_not_blame_a_variable_of_the_same_table(folder, monkeypatch):
    monkeypatch.setenv("THREADSMITH_SERVER__PORT", "80")

    assert complaint(folder, "server.hots = 1").startswith("threadsmith.toml: ")


@pytest.mark.parametrize(
    "content",
    [
        'slack.bot_token = "{}"',
        'slack.admins = ["{}"]',
        "slack.{} = 1",
        'server.port = "{}"',
        'server.sandbox = "{}"',
        'server.public_url = "https://me:{}@"',
        'limits.approval_ttl = "{}"',
        'database.url = "mysql://me:{}@db"',
        'models.default = {{ provider = "openai", api_key_env = "{}" }}',
        SHOP + 'forge.token_env = "{}"',
        "token = {}",
    ],
)
def test_a_secret_in_the_wrong_place_is_not_echoed(folder, content):
    assert SECRET[4:12].lower() not in complaint(folder, content.format(SECRET)).lower()


def test_a_secret_in_the_config_is_sent_to_the_env_file(folder):
    assert complaint(folder, 'SLACK_BOT_TOKEN = "x"').endswith("Secrets themselves go in .env.")


@pytest.mark.parametrize("line", [f"TOKEN: {SECRET}", f'TOKEN="{SECRET}', f"set TOKEN={SECRET}"])
def test_an_unreadable_line_of_the_env_file_is_named_and_not_shown(folder, line):
    message = complaint(folder, f"A=1\n\n{line}\n", ".env")

    assert message == ".env, line 3: write it as NAME=value, and close any quotes."


HOSTILE = {
    "size": ("#" * (LARGEST_FILE + 1), "larger than the limit"),
    "utf-16": ("a = 1".encode("utf-16"), "not UTF-8"),
    "lists": ("a = " + "[" * MANY, "too deeply"),
    "tables": ("a = " + "{a=" * MANY, "too deeply"),
    "key": ("a." * MANY + "a = 1", "more than 16 parts"),
    "heading": ("[" + '"a".' * MANY + "a]", "more than 16 parts"),
    "inline key": ("a = {b=1, " + "a . " * MANY + "a = 1}", "more than 16 parts"),
    "long key": ("ab" * MANY + " = 1", "unknown key"),
    "number": ("a = " + "9" * MANY, "not valid TOML"),
    "escapes": ('a = "' + '\\"' * MANY, "not valid TOML"),
    "long escapes": ('a = """' + '\\"""' * MANY, "not valid TOML"),
    "curly quotes": ("a = " + "„" * MANY, "not valid TOML"),
    "curly escapes": ("a = “" + "\\“" * MANY, "not valid TOML"),
    "duration": (f'limits.approval_ttl = "{"1d " * MANY}!"', "not a duration"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_huge_or_deep_file_is_refused_in_one_line(folder, kind):
    content, cause = HOSTILE[kind]

    assert cause in complaint(folder, content)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("THREADSMITH_SLACK__ADMINS=" + "[" * MANY, "too deeply"),
        ("THREADSMITH_SLACK__ADMINS=[U1]", "not valid JSON"),
    ],
    ids=["deep", "unquoted"],
)
def test_a_list_in_a_variable_must_be_json(folder, line, cause):
    assert cause in complaint(folder, line, ".env")
