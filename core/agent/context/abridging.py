"""Cuts texts to fit a number of bytes: the longest first, and each in its middle."""

from collections.abc import Sequence

from core.agent.context.window import size

GAP = " […] "
LEAST_SHARE = 200


def fair_share(sizes: Sequence[int], allowance: int) -> int:
    """The largest limit on each that keeps their sum within the allowance."""
    left = allowance
    for position, each in enumerate(sorted(sizes)):
        if each > (share := left // (len(sizes) - position)):
            return max(share, 0)
        left -= each
    return allowance


def clip(text: str, limit: int, gap: str = GAP) -> str:
    return text if size(text) <= limit else cut(text, limit, gap)


def cut(text: str, limit: int, gap: str) -> str:
    whole, half = text.encode(errors="replace"), max(limit - size(gap), 0) // 2
    head, tail = whole[:half], whole[max(len(whole) - half, half) :]
    return head.decode(errors="ignore") + gap + tail.decode(errors="ignore")


def abridge(texts: Sequence[str], allowance: int) -> str:
    """One to a line. Of more than can be shown usefully, the first and the latest are."""
    if sum(size(text) + 1 for text in texts) > allowance:
        texts = _thinned(texts, allowance)
    share = fair_share([size(text) for text in texts], allowance - len(texts))
    return "\n".join(clip(text, share) for text in texts)


def _thinned(texts: Sequence[str], allowance: int) -> Sequence[str]:
    needs = [min(size(text), LEAST_SHARE) + 1 for text in texts]
    excess, start = sum(needs) - allowance, 1
    while excess > 0 and start < len(texts) - 1:
        excess, start = excess - needs[start], start + 1
    return texts if start == 1 else [texts[0], f"[{start - 1} more are left out here.]", *texts[start:]]
