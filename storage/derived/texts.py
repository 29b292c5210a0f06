"""Each session's words, and the database's full-text index of them: FTS5, or a tsvector with GIN.

`core.search.words` splits and folds the words, and neither database has a say in that. So both find the same.
The index holds only which words a session has. Their order is then looked up in the row.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from storage.database import Transaction
from storage.derived.circles import digest
from storage.derived.tables import FULL_TEXT_INDEX, search_texts
from storage.visibility import Circle
from storage.work.tables import sessions

MARK = "§"
"""It begins what is in the index but no word, so nobody can type it."""
LATEST_READ_FIRST = 300
_FTS = sa.table(FULL_TEXT_INDEX, sa.column("rowid"), sa.column(FULL_TEXT_INDEX))


@dataclass(frozen=True)
class Text:
    version: str
    said_at: float
    words: str
    """With a space on both sides of each."""


@dataclass(frozen=True)
class Phrase:
    """One word, or several in a row."""

    words: tuple[str, ...]
    is_prefix: bool = False
    """The last word may go on."""
    pairs: tuple[str, ...] = ()
    """More that the index has wherever it has these words, and that is rarer than they are."""

    @property
    def needle(self) -> str:
        return f" {' '.join(self.words)}{'' if self.is_prefix else ' '}"


@dataclass(frozen=True)
class Query:
    wanted: tuple[tuple[Phrase, ...], ...] = ()
    """One of each."""
    unwanted: tuple[Phrase, ...] = ()


def readers_label(circle: Circle) -> str:
    """Coarser than the circle, so that a query names few."""
    if not circle.private:
        return MARK + digest("open", circle.project)
    return MARK + digest("in", circle.channel) if circle.channel else owner_label(circle.owner or "")


def owner_label(owner: str) -> str:
    return MARK + digest("of", owner)


def project_label(project: str) -> str:
    return MARK + digest("project", project)


def versions(tx: Transaction, session_ids: Collection[str]) -> dict[str, str]:
    query = sa.select(*search_texts.c["session_id", "version"])
    rows = tx.execute(query.where(search_texts.c.session_id.in_(session_ids)))
    return {each.session_id: each.version for each in rows}


def words_of(tx: Transaction, session_ids: Collection[str]) -> dict[str, str]:
    query = sa.select(*search_texts.c["session_id", "words"])
    rows = tx.execute(query.where(search_texts.c.session_id.in_(session_ids)))
    return {each.session_id: each.words for each in rows}


def put(tx: Transaction, texts: Mapping[str, Text], circles: Mapping[str, Circle]) -> None:
    """Both are by session. One that has no new text keeps its old one."""
    labels = {}
    for row in tx.execute(sa.select(sessions.c.id, sessions.c.owner).where(sessions.c.id.in_(circles))).all():
        circle = circles[row.id]
        labels[row.id] = f"{readers_label(circle)} {project_label(circle.project)} {owner_label(row.owner)}"
    if texts:
        delete(tx, texts)
        rows = [
            {"id": number, "session_id": key, "labels": labels[key]}
            | {"version": texts[key].version, "words": texts[key].words}
            for number, key in sorted(_numbered(tx, texts).items())
        ]
        tx.connection.execute(search_texts.insert(), rows)
    kept = sa.select(search_texts.c.session_id, search_texts.c.labels)
    for old in tx.execute(kept.where(search_texts.c.session_id.in_(labels.keys() - texts.keys()))).all():
        if old.labels != (new := labels[old.session_id]):
            tx.execute(search_texts.update().where(search_texts.c.session_id == old.session_id), labels=new)


def _numbered(tx: Transaction, texts: Mapping[str, Text]) -> dict[int, str]:
    """By the time of their last words. FTS5 finds rows in this order, and so can stop when a page is full."""
    numbered: dict[int, str] = {}
    left, spread = set(texts), 1000
    while left:
        # In microseconds. Texts of one moment are spread ever further, until each has a number of its own.
        wanted = {
            int(texts[key].said_at * 1000) * 1000 + int(digest(key), 16) % spread: key for key in sorted(left)
        }
        taken = tx.execute(sa.select(search_texts.c.id).where(search_texts.c.id.in_(wanted))).scalars().all()
        numbered |= {number: wanted[number] for number in wanted.keys() - {*taken, *numbered}}
        left, spread = left - set(numbered.values()), 2 * spread + 1
    return numbered


def delete(tx: Transaction, session_ids: Collection[str]) -> None:
    tx.execute(search_texts.delete().where(search_texts.c.session_id.in_(session_ids)))


def find(
    tx: Transaction,
    query: Query,
    labels: Sequence[Collection[str]],
    conditions: Sequence[sa.ColumnElement[bool]],
    skip: int,
    limit: int,
) -> Sequence[str]:
    """The ids of the sessions that match and have a label of each kind, by their latest words.

    `conditions` are on `search_texts`. Before an index gives any match for a prefix it reads them all, which
    for a common word is most sessions. But those soon fill a page, so the latest are tried first.
    """
    if tx.connection.dialect.name != "sqlite":
        # The best plan depends on how common the words and the labels are.
        tx.execute(sa.text("SET LOCAL plan_cache_mode = force_custom_plan"))
    rest = [*_unwanted(query), *conditions]
    latest = _indexed(tx, Query(), labels).limit(LATEST_READ_FIRST + 1)
    numbers = tx.execute(latest).scalars().all()
    among_latest = _session_ids(numbers).where(*map(_has_any, query.wanted), *rest)
    found = tx.execute(among_latest.offset(skip).limit(limit)).scalars().all()
    if len(found) == limit or len(numbers) <= LATEST_READ_FIRST:
        return found
    in_order = [either for either in query.wanted if any(len(each.words) > 1 for each in either)]
    matching = _indexed(tx, query, labels, *map(_has_any, in_order), *rest).offset(skip).limit(limit)
    return tx.execute(_session_ids(tx.execute(matching).scalars().all())).scalars().all()


def find_among(
    tx: Transaction, query: Query, session_ids: Collection[str], skip: int, limit: int
) -> Sequence[str]:
    """For so few that reading them all costs less than asking the index for a common word."""
    rows = sa.select(search_texts.c.session_id).where(search_texts.c.session_id.in_(session_ids))
    rows = rows.where(*map(_has_any, query.wanted), *_unwanted(query)).order_by(
        (search_texts.c.id + 0).desc()
    )
    return tx.execute(rows.offset(skip).limit(limit)).scalars().all()


def _unwanted(query: Query) -> list[sa.ColumnElement[bool]]:
    return [~_has_any([each]) for each in query.unwanted]


def _session_ids(numbers: Sequence[int]) -> sa.Select[str]:
    query = sa.select(search_texts.c.session_id).where(search_texts.c.id.in_(numbers))
    return query.order_by(search_texts.c.id.desc())


def _indexed(
    tx: Transaction, query: Query, labels: Sequence[Collection[str]], *conditions: sa.ColumnElement[bool]
) -> sa.Select[int]:
    """The numbers of the texts that the index has for these words and labels, the latest first."""
    rows = sa.select(search_texts.c.id).where(*conditions)
    if not (query.wanted or labels):
        return rows.order_by(search_texts.c.id.desc())
    if tx.connection.dialect.name == "sqlite":
        match = _FTS.c[FULL_TEXT_INDEX].op("MATCH", is_comparison=True)(_FTS5.expression(query, labels))
        # No join, which SQLite might turn round: it must start from the index, and then never has to sort.
        fits = [rows.where(search_texts.c.id == _FTS.c.rowid).correlate(_FTS).exists()] if conditions else []
        return sa.select(_FTS.c.rowid).where(match, *fits).order_by(_FTS.c.rowid.desc())
    matches = sa.text(f"{FULL_TEXT_INDEX} @@ CAST(:expression AS tsquery)")
    rows = rows.where(matches.bindparams(expression=_TSQUERY.expression(query, labels)))
    return rows.order_by(search_texts.c.id.desc())


def _has_any(phrases: Iterable[Phrase]) -> sa.ColumnElement[bool]:
    return sa.or_(*(search_texts.c.words.contains(each.needle) for each in phrases))


@dataclass(frozen=True)
class _Syntax:
    """Words are only letters, digits and marks, so none needs escaping."""

    word: str
    prefix: str
    both: str
    either: str

    def expression(self, query: Query, labels: Sequence[Collection[str]]) -> str:
        groups = [map(self._phrase, either) for either in query.wanted]
        groups += [map(self.word.format, sorted(either)) for either in labels]
        return self.both.join(f"({self.either.join(either)})" for either in groups)

    def _phrase(self, phrase: Phrase) -> str:
        *first, last = phrase.words
        terms = [self.word.format(each) for each in (*phrase.pairs, *first)]
        terms.append((self.prefix if phrase.is_prefix else self.word).format(last))
        return f"({self.both.join(terms)})"


_FTS5 = _Syntax('"{}"', '"{}"*', " AND ", " OR ")
_TSQUERY = _Syntax("'{}'", "'{}':*", " & ", " | ")
