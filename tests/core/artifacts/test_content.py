"""Names and packing, for any input."""

from io import BytesIO
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.artifacts.errors import ArtifactError
from core.artifacts.media import disposition
from core.artifacts.packing import Member, pack_file, pack_folder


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


@given(st.dictionaries(st.text("aé /.", min_size=1), st.binary(max_size=50), max_size=5))
def test_a_site_packs_alike_each_time_and_its_pages_are_spans_of_the_zip(files):
    files |= {"index.html": b"<h1>"}
    members, spool = [member(*each) for each in files.items()], BytesIO()
    packed = pack_folder(members, spool)

    assert {name: spool.getvalue()[start:stop] for name, (start, stop) in packed.pages.items()} == files
    assert pack_folder(members, BytesIO()) == packed


@pytest.mark.parametrize("size", [3, 5])
def test_a_file_that_grows_or_shrinks_meanwhile_is_refused(size):
    with pytest.raises(ArtifactError, match="changed while it was being read"):
        pack_file(member("a.txt", b"four", size), BytesIO())
