"""Keeps out reasoning that its maker no longer accepts, as when a key of another account takes over."""

from dataclasses import replace

from cachetools import LRUCache

from core.models.transcript import Reply, Request, Turn

MOST_REMEMBERED = 10_000


def signed_replies(request: Request, maker: str) -> list[Reply]:
    return [turn for turn in request.turns if isinstance(turn, Reply) and turn.opaque and turn.model == maker]


class ReasoningFilter:
    def __init__(self, maker: str) -> None:
        self._maker = maker
        self._refused: LRUCache[int, bool] = LRUCache(MOST_REMEMBERED)

    def apply(self, request: Request) -> Request:
        return replace(request, turns=[*map(self._filter, request.turns)]) if self._refused else request

    def learn(self, request: Request) -> None:
        self._refused.update({_fingerprint(reply): True for reply in signed_replies(request, self._maker)})

    def _filter(self, turn: Turn) -> Turn:
        if isinstance(turn, Reply) and turn.opaque and self._refused.get(_fingerprint(turn)):
            return turn.model_copy(update={"opaque": None})
        return turn


def _fingerprint(reply: Reply) -> int:
    return hash(str(reply.opaque))
