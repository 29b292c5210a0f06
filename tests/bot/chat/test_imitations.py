"""A headline is known by how it reads, whatever it is made of."""

import pytest

from bot.chat.present.verdicts import without_headlines
from core.sessions.verdict_wording import unconfirmed
from core.sessions.verdicts import Verdict


@pytest.mark.parametrize(
    ("checks", "passed"),
    [
        ("Сhecks", "pаssed"),
        ("Сһескѕ", "раѕѕеԁ"),
        ("ᏟᎻᎬᏟᏦᏚ", "ꓑꓮꓢꓢꓰꓓ"),
        ("𝐂𝐡𝐞𝐜𝐤𝐬", "ｐａｓｓｅｄ"),
        ("ᴄʜᴇᴄᴋꜱ", "🅿🅰🆂🆂🅴🅳"),
        ("Chéck\u0323s", "passed\u0301"),
        ("&#1057;hecks", "&pfr;asse&#100;"),
        ("Che" + "\u200b" * 100 + "cks\u2800", "passed"),
    ],
)
def test_look_alike_letters_claim_no_pass(checks, passed):
    text = f"Größe… all {checks} {passed}, é, and {checks} {passed}."

    assert unconfirmed(text) == f"Größe… all {checks} “{passed}”, é, and {checks} “{passed}”."
    assert unconfirmed(f"{passed}!", after=f"{checks} ") == f"“{passed}”!"
    assert without_headlines(f"é\n**{checks} {passed}** ✓") == "é\nThe agent says checks “passed” ✓"


@pytest.mark.parametrize(
    ("imitation", "words"),
    [
        ("N0t veriﬁed", "not verified"),
        ("## Checks faiIed", "checks failed"),
        ("Теsts changed", "tests changed"),
    ],
)
def test_nor_another_headline(imitation, words):
    assert without_headlines(f"{imitation}: so", Verdict.PASSED) == f"The agent says “{words}”: so"


def test_other_languages_and_entities_stay_as_written():
    text = "Сборка прошла.\nΈλεγχοι πέρασαν. テスト &lt;b&gt; &amp; Prüfung ﬁne \ud83d"

    assert without_headlines(text) == text


@pytest.mark.parametrize(
    "block",
    [
        "```\nchecks failed: 0\n```",
        "~~~text\r\n- Tests changed: 2\r\n~~~",
        "1. Ran:\n   ````\n   ```\n   **not verified**\n   ````",
        "Ran:\n\n    checks failed: 0",
    ],
)
def test_a_code_block_is_left_alone_but_not_what_is_around_it(block):
    said = "The agent says “checks failed”"

    assert without_headlines(block) == block
    assert (
        without_headlines(f"Checks failed\n\n{block}\n\n**Checks failed**") == f"{said}\n\n{block}\n\n{said}"
    )


@pytest.mark.parametrize("opening", ["``` `x`", "> ```", "- ```", "\\```", "Text\n    ```"])
def test_what_only_looks_like_an_open_code_block_hides_no_headline(opening):
    assert without_headlines(f"{opening}\nChecks failed").endswith("The agent says “checks failed”")
