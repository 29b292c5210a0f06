"""Takes history that the origin has dropped out of the chain that nodes keep of it in object storage."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from itertools import dropwhile

from core.cluster.handover_store import HandoverStore
from core.cluster.saved_history import MOST_BUILT_ON, TOO_LARGE, SavedHistory
from core.errors import WorkspaceError
from core.git import packs
from core.git.command import git, output_of
from core.git.commits import Graph
from core.git.mirror import Mirror
from storage.cluster import deposits
from storage.cluster.deposits import Deposit, DepositKind
from storage.database import Transaction


async def unwanted_links(
    store: HandoverStore,
    project: str,
    mirror: Mirror,
    tips: Collection[str],
    needed: Callable[[], Awaitable[set[str]]],
) -> list[Deposit]:
    """The first that neither the origin nor a session has, and all after it, which may build on it."""
    chain = [each for each in await store.in_use(project, DepositKind.HISTORY) if each.stamp != TOO_LARGE]
    names = {each.name for each in chain}
    present = await Graph(mirror.path).present(names)
    lines = "".join([*(f"{each}\n" for each in present), *(f"^{each}\n" for each in tips)]).encode()
    beyond = output_of(await git(mirror.path, "rev-list", "--stdin", stdin=lines), "read the mirror")
    if dropped := names - present | names.intersection(beyond.decode().split()):
        dropped -= await needed()
    return list(dropwhile(lambda each: each.name not in dropped, chain))


async def write_anew(
    store: HandoverStore, project: str, mirror: Mirror, links: Sequence[Deposit], needed: Collection[str]
) -> None:
    """Replaces these, the end of the chain, with those of them that a session still stands on."""
    chain, new = await store.in_use(project, DepositKind.HISTORY), []
    earlier = [each.name for each in chain if each not in links and each.stamp != TOO_LARGE]
    for commit in dict.fromkeys(each.name for each in links if each.name in needed):
        await SavedHistory(store, project, mirror).obtain(commit)
        known = await Graph(mirror.path).present(earlier[-MOST_BUILT_ON:])
        async with packs.packed(mirror.path, [commit, *(f"^{each}" for each in known)], "--revs") as pack:
            with pack.open("rb") as file:
                new.append(await store.put(project, DepositKind.HISTORY, commit, file))
        earlier.append(commit)

    def swap(tx: Transaction) -> None:
        now = [each for each in deposits.in_use(tx, project, DepositKind.HISTORY) if each.stamp != TOO_LARGE]
        if now[-len(links) :] != list(links):
            raise WorkspaceError("another node saved more of it meanwhile")
        deposits.swap(tx, new, links)

    await store.database.write(swap)
