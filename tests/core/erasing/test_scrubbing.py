"""Which repeats of erased words are found."""

import json

import pytest

from core.erasing.scrubbing import Scrubber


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
        ("just run it on python3 this time", "python3 -V", "python3 -V"),
    ],
)
def test_a_repeat_goes_and_ordinary_or_known_words_stay(gone, repeat, left):
    assert Scrubber([gone], known="We use python3.").text(repeat) == left


def test_arguments_stay_json_and_ids_stay_as_they_are():
    secret = 'p4"ss\\wörd'
    call = {"id": "call_123456", "arguments": json.dumps({"command": f"login {secret}", "pin": 123456})}

    clean = Scrubber([f"it takes {secret} and then 123456"], "").json(call)

    assert clean["id"] == "call_123456"
    assert json.loads(clean["arguments"]) == {"command": "login [erased]", "pin": "[erased]"}
