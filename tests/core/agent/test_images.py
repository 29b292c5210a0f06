from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from core.agent.context.images import MOST_BYTES_IN_REQUEST, MOST_IN_REQUEST, latest
from core.models.transcript import LARGEST_IMAGE, StoredImage


def stored(sizes):
    return [StoredImage(blob=str(n), media_type="image/png", size=size) for n, size in enumerate(sizes)]


@given(st.lists(st.integers(1, LARGEST_IMAGE), min_size=1, max_size=60))
def test_a_request_holds_the_latest_images_within_its_limits(sizes):
    images = stored(sizes)
    shown = latest([[each] for each in images])

    assert shown == images[-len(shown) :]
    assert len(shown) <= MOST_IN_REQUEST and sum(each.size for each in shown) <= MOST_BYTES_IN_REQUEST


def test_old_images_go_in_batches():
    firsts = [latest([[each] for each in stored([1000] * count)])[0] for count in range(1, 41)]

    assert sum(before != after for before, after in pairwise(firsts)) == 3
