"""Keeps slow results between runs of a benchmark."""

import sqlite3
from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path

import numpy as np

from monitor.domain.digest import digest
from monitor.scorers.local.child.inference import JudgeModels
from monitor.scorers.local.child.models import Models
from monitor.scorers.local.jobs import Vectors
from monitor.scorers.local.settings import LocalJudgeSettings


class DiskCache(MutableMapping[str, bytes]):
    """Several processes may share the file."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS cache (key TEXT PRIMARY KEY, value BLOB)"
        )

    def __getitem__(self, key: str) -> bytes:
        if (row := self._db.execute("SELECT value FROM cache WHERE key = ?", [key]).fetchone()) is None:
            raise KeyError(key)
        return row[0]

    def __setitem__(self, key: str, value: bytes) -> None:
        self._db.execute("REPLACE INTO cache VALUES (?, ?)", [key, value])

    def __delitem__(self, key: str) -> None:
        self._db.execute("DELETE FROM cache WHERE key = ?", [key])

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._db.execute("SELECT key FROM cache"))

    def __len__(self) -> int:
        return self._db.execute("SELECT count(*) FROM cache").fetchone()[0]


class CachedModels(JudgeModels):
    """The judge's default models, with embeddings kept on disk too."""

    def __init__(self, cache: DiskCache) -> None:
        super().__init__(LocalJudgeSettings(), Models(), cache)
        self._cache = cache

    def embed(self, texts: Sequence[str]) -> Vectors:
        keys = {text: digest(self.settings.embedding_model, text) for text in texts}
        if new := [text for text, key in keys.items() if key not in self._cache]:
            self._cache.update(
                (keys[text], vector.tobytes()) for text, vector in zip(new, super().embed(new), strict=True)
            )
        return np.array([np.frombuffer(self._cache[keys[text]], np.float32) for text in texts])
