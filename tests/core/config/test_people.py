import pytest

from bot.config import load
from tests.core.config.test_errors import SHOP, complaint

CLIENT = '[clients.laptop]\ntoken_env = "TOKEN"\nprojects = []\n'


@pytest.mark.parametrize(
    ("ada", "bob", "message"),
    [
        ('slack = "U01"', 'slack = " u01"', "slack: [people.ada] has 'U01' too"),
        ('github = "Ada"', 'github = "@ada"', "github: [people.ada] has 'ada' too"),
        ('clients = ["laptop"]', 'clients = ["Laptop"]', "clients: [people.ada] has 'laptop' too"),
        ('email = "a@b.test"', 'email = "A@b.test"', "email: [people.ada] has 'a@b.test' too"),
        ("operator = true", "operator = true", "operator: [people.ada] has 'operator' too"),
        ("", 'clients = ["lapto"]', "clients: there is no [clients.lapto]; did you mean 'laptop'?"),
        ("", 'slack = "S0DEVS"', "slack: 'S0DEVS' is not a Slack member id"),
        ("", 'gitea = "Bob Brown"', "gitea: 'Bob Brown' is not a user name"),
        ("", 'email = "Bob <b@b.test>"', "email: write only the address"),
    ],
)
def test_a_mistake_about_a_person_is_named(folder, ada, bob, message):
    content = f"{CLIENT}[people.ada]\n{ada}\n[people.bob]\n{bob}"

    assert complaint(folder, content).startswith(f"threadsmith.toml: people.bob.{message}")


def test_an_email_makes_a_co_author_unless_the_project_lists_one(folder):
    (folder / "threadsmith.toml").write_text(
        f"""{SHOP}commits.co_authors = {{ U01 = "Ada L <ada@work.test>" }}
        {CLIENT}
        [people]
        ada = {{ slack = "U01", clients = ["laptop"], email = "ada@home.test" }}
        bob = {{ slack = "U02", email = "bob@home.test", name = "Bob Brown" }}
        cy = {{ slack = "U03" }}
        """
    )

    assert load().settings.projects["shop"].commits.co_authors == {
        "U01": "Ada L <ada@work.test>",
        "client:laptop": "Ada L <ada@work.test>",
        "person:ada": "Ada L <ada@work.test>",
        "U02": "Bob Brown <bob@home.test>",
        "person:bob": "Bob Brown <bob@home.test>",
    }
