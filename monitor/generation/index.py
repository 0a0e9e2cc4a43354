"""Every passage of the documents, in a temporary SQLite file, so that memory does not grow with their number."""

import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Self

from monitor.domain.digest import digest
from monitor.domain.errors import InputError
from monitor.generation.documents import FORMATS, SkippedFile, read_documents
from monitor.generation.passages import SourcePassage, flat, passages_of
from monitor.scorers.local.child.text import terms

_SKIPPED_KEPT = 1000
_FIGURE = re.compile(r"[a-z] [$€£]?\d")
_TERMS_SEARCHED = 12
_TRIES_A_CASE_IS_WORTH = 4  # so a document with no case yet gets this many tries before another gets its second

_SCHEMA = """
CREATE TABLE passages (
    number INTEGER PRIMARY KEY, document TEXT, section TEXT, key TEXT UNIQUE, has_figure INTEGER,
    tries INTEGER DEFAULT 0, cases INTEGER DEFAULT 0, is_new INTEGER DEFAULT 1, spent INTEGER DEFAULT 0
);
CREATE INDEX by_document ON passages (document);
CREATE TABLE texts (number INTEGER PRIMARY KEY, headings TEXT, text TEXT);
CREATE VIRTUAL TABLE search USING fts5 (terms, content='');
"""
# Documents take turns, and within each its sections do. The key, a hash, breaks ties the same way on every run.
_IN_TURN = f"""
WITH loaded AS (
    SELECT *, sum(load) OVER (PARTITION BY document) AS document_load,
              sum(load) OVER (PARTITION BY document, section) AS section_load
    FROM (SELECT *, tries + {_TRIES_A_CASE_IS_WORTH} * cases AS load, has_figure * :figures AS liked FROM passages)
), in_section AS (
    SELECT *, section_load + row_number() OVER (PARTITION BY document, section ORDER BY load, liked DESC, key) AS turn
    FROM loaded WHERE NOT spent AND is_new >= :new
)
SELECT number FROM in_section
ORDER BY document_load + row_number() OVER (PARTITION BY document ORDER BY turn, liked DESC, key), liked DESC, key
"""


class PassageIndex:
    def __init__(self, path: Path, *, without: Collection[Path] = ()) -> None:
        """Reads the documents. Raises InputError if none can be read."""
        self.skipped: list[SkippedFile] = []
        self.skipped_count = 0
        self._db = sqlite3.connect("")  # which SQLite deletes when it is closed
        self._db.executescript(_SCHEMA)
        for document in read_documents(path, without=without):
            if isinstance(document, SkippedFile):
                self.skipped_count += 1
                self.skipped += [document] * (self.skipped_count <= _SKIPPED_KEPT)
            else:
                for section, passage in passages_of(document):
                    self._add(section, passage)
        if not self.count()[0]:
            causes = "".join(f"\n  {name}: {cause}." for name, cause in self.skipped[:10])
            raise InputError(f"{path} holds no document that can be read. It takes {FORMATS}.{causes}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def _add(self, section: str, passage: SourcePassage) -> None:
        key = digest(passage.document, flat(passage.text))[:16]
        added = self._db.execute(
            "INSERT OR IGNORE INTO passages (document, section, key, has_figure) VALUES (?, ?, ?, ?)",
            (passage.document, section, key, _FIGURE.search(passage.text) is not None),
        )
        if added.rowcount:
            words = " ".join(terms(f"{passage.headings} {passage.text}"))
            self._db.execute("INSERT INTO texts VALUES (?, ?, ?)", (added.lastrowid, passage.headings, passage.text))
            self._db.execute("INSERT INTO search (rowid, terms) VALUES (?, ?)", (added.lastrowid, words))

    def count(self, *, only_new: bool = False) -> tuple[int, int]:
        """Of documents, and of passages."""
        query = "SELECT count(DISTINCT document), count(*) FROM passages WHERE is_new >= ?"
        documents, passages = self._db.execute(query, [only_new]).fetchone()
        return documents, passages

    def documents(self) -> Iterator[str]:
        return (document for [document] in self._db.execute("SELECT DISTINCT document FROM passages"))

    def passages(self, document: str) -> list[SourcePassage]:
        numbers = self._db.execute("SELECT number FROM passages WHERE document = ? ORDER BY number", [document])
        return [self._passage(number) for [number] in numbers]

    def in_turn(self, *, only_new: bool = False, figures_first: bool = False) -> Iterator[SourcePassage]:
        """Those from the documents and sections that have had least come first. Figures only break ties."""
        with closing(self._db.execute(_IN_TURN, {"new": only_new, "figures": figures_first})) as numbers:
            yield from (self._passage(number) for [number] in numbers)

    def search(self, text: str, limit: int, *, outside: str = "") -> list[SourcePassage]:
        """The best matches by BM25, from any document but `outside`."""
        longest = sorted(dict.fromkeys(terms(text)), key=len, reverse=True)[:_TERMS_SEARCHED]
        query = """SELECT number FROM search JOIN passages ON number = search.rowid
                   WHERE search MATCH ? AND document != ? ORDER BY rank LIMIT ?"""
        wanted = " OR ".join(f'"{term}"' for term in longest) or '""'
        return [self._passage(number) for [number] in self._db.execute(query, (wanted, outside, limit))]

    def _passage(self, number: int) -> SourcePassage:
        query = "SELECT document, headings, text, tries FROM passages JOIN texts USING (number) WHERE number = ?"
        document, headings, text, tries = self._db.execute(query, [number]).fetchone()
        return SourcePassage(document=document, headings=headings, text=text, number=number, tries=tries)

    def note_try(self, passage: SourcePassage) -> None:
        self._db.execute("UPDATE passages SET tries = tries + 1 WHERE number = ?", [passage.number])

    def note_cases(self, passage: SourcePassage, cases: int) -> None:
        self._db.execute("UPDATE passages SET cases = cases + ? WHERE number = ?", [cases, passage.number])

    def note_spent(self, passage: SourcePassage) -> None:
        self._db.execute("UPDATE passages SET spent = 1 WHERE number = ?", [passage.number])

    def note_known(self, document: str) -> None:
        self._db.execute("UPDATE passages SET is_new = 0 WHERE document = ?", [document])

    def recall(self, seen: Iterable[tuple[str, int]]) -> None:
        """Take in what `seen` gave on an earlier run."""
        self._db.executemany(
            "UPDATE passages SET is_new = 0, tries = ? WHERE key = ?", ((tries, key) for key, tries in seen)
        )

    def seen(self, *, with_untried_new: bool) -> Iterator[tuple[str, int]]:
        query = "SELECT key, tries FROM passages WHERE ? OR tries OR NOT is_new ORDER BY key"
        return iter(self._db.execute(query, [with_untried_new]))
