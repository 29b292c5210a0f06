"""Which repeats of erased words are found."""

import json

import pytest

from core.erasing.scrubbing import Scrubber, lone_word, rows_in, secrets_in


def scrubber_of(gone):
    return Scrubber({*secrets_in(gone), *lone_word(gone), *rows_in(gone)})


@pytest.mark.parametrize(
    ("gone", "repeat", "left"),
    [
        (
            "log in with hunter22, then fix rates.py",
            "mysql -phunter22 < rates.py",
            "mysql -p[erased] < rates.py",
        ),
        ("The password for staging is swordfish.", "Tried swordfish.", "Tried [erased]."),
        ("try postgres://ada:Tr0ub4dor@db/shop for me now", "PGPASSWORD=Tr0ub4dor", "PGPASSWORD=[erased]"),
        ("you could try out salt&pepper for it", "salt&amp;pepper", "[erased]"),
        ("swordfish", "It is swordfish", "It is [erased]"),
        ("Ada is leaving the firm in May", "So ada is *leaving* the firm?", "So [erased]?"),
        ("now log in there with correct-horse-battery", "Run login correct-ho…", "Run login [erased]…"),
        (
            "please change the function in v2_api.py",
            "that function is in v2_api.py",
            "that function is in v2_api.py",
        ),
        ("the tests passed, so it is wrong", "wrong", "wrong"),
        ("yes", "yes, it is", "yes, it is"),
        ("update", "updated, so update", "updated, so [erased]"),
        ("it is Pass@123 or summer_2024", "Pass@123, summer_2024", "[erased], [erased]"),
        ("pay with 4111111111111111", "card=4111111111111111", "card=[erased]"),
    ],
)
def test_a_repeat_goes_and_ordinary_words_stay(gone, repeat, left):
    assert scrubber_of(gone).text(repeat) == left


@pytest.mark.parametrize(
    "gone",
    [
        "rates.py",
        "continue",
        "Checks failed",
        "SHOP-1234 by 2027-01-31 at 09:00am",
        "timeout=300000, as in v1.12.3",
        "python3, sha256 and --no-cache-dir",
        "test_v2_total in api/s3_client is up-to-date",
        "see https://github.com/acme/shop/pull/1234",
        "the password field is nullable",
        "the password is wrong",
        "tests pass but lint is failing",
    ],
)
def test_everyday_names_and_figures_are_no_passwords(gone):
    assert not secrets_in(gone) | lone_word(gone)


def test_a_verdicts_cause_and_an_artifacts_id_are_no_prose():
    report = {"cause": "environment", "evidence": "art_77ab12", "reason": "environment"}

    assert Scrubber(["environment", "art_77ab12"]).json(report) == report | {"reason": "[erased]"}


def test_arguments_stay_json_and_ids_stay_as_they_are():
    secret = 'p4"ss\\wörd'
    call = {"id": "call_123456", "arguments": json.dumps({"command": f"login {secret}", "pin": 123456})}

    clean = scrubber_of(f"it takes {secret} and the PIN is 123456").json(call)

    assert clean["id"] == "call_123456"
    assert json.loads(clean["arguments"]) == {"command": "login [erased]", "pin": "[erased]"}
