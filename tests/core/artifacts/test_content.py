"""Names, screening and packing, for any input."""

from io import BytesIO
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.artifacts.errors import ArtifactError
from core.artifacts.media import disposition
from core.artifacts.packing import Member, pack_file, pack_folder
from core.artifacts.secret_scan import SecretScanner, refuse_secret_name
from core.config.secrets import Secrets

SECRET = "s3cret-value-0123456789"
SECRETS = Secrets({}, values=[SECRET])


def member(name, content, size=None):
    return Member(name, name, len(content) if size is None else size, False, lambda: BytesIO(content))


@given(st.text(min_size=1))
def test_any_name_survives_its_header_and_cannot_break_out_of_it(name):
    header = disposition(name, sandboxed=True)

    assert (header.isascii(), header.isprintable(), header.count('"'), header.count(";")) == (
        True,
        True,
        2,
        2,
    )
    assert unquote(header.partition("UTF-8''")[2]) == name


@given(st.sampled_from([SECRET, "ghp_" + "a1B2" * 9, "AKIA" + "Q7" * 8]), st.integers(1, 300))
def test_a_secret_is_found_wherever_the_chunks_are_cut(secret, size):
    content, screen = f"{'filler ' * 40}key={secret}\n".encode(), SecretScanner("dump", SECRETS)

    with pytest.raises(ArtifactError, match="dump can't be published") as refusal:
        for start in range(0, len(content), size):
            screen.check(content[start : start + size])
    assert secret not in str(refusal.value)


def test_what_only_resembles_a_secret_is_packed():
    content = b'class="task-or-project-overview-heading-wide" "-----BEGIN PRIVATE KEY-----" in line'
    refuse_secret_name("docs/.env.example")

    assert pack_file(member("a.html", content), BytesIO(), SECRETS).size == len(content)


@given(st.dictionaries(st.text("aé /.", min_size=1), st.binary(max_size=50), max_size=5))
def test_a_site_packs_alike_each_time_and_its_pages_are_spans_of_the_zip(files):
    files |= {"index.html": b"<h1>"}
    members, spool = [member(*each) for each in files.items()], BytesIO()
    packed = pack_folder(members, spool, SECRETS)

    assert {name: spool.getvalue()[start:stop] for name, (start, stop) in packed.pages.items()} == files
    assert pack_folder(members, BytesIO(), SECRETS) == packed


@pytest.mark.parametrize("size", [3, 5])
def test_a_file_that_grows_or_shrinks_meanwhile_is_refused(size):
    with pytest.raises(ArtifactError, match="changed while it was being read"):
        pack_file(member("a.txt", b"four", size), BytesIO(), SECRETS)
