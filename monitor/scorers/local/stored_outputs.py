"""What the judge's models gave for a question on earlier days. Its passages, reference and many sentences repeat."""

import json
from collections.abc import Iterable, Mapping

from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.grades import Cache

_PAGES = 16  # for one question. The cache never rewrites an entry, so each run adds a page while one is free.


class StoredOutputs:
    """Making one and saving it both block."""

    def __init__(self, cache: Cache | None, cases: Iterable[Case]) -> None:
        self._cache = cache
        self._pages = cache.recall([key for case in cases for key in _keys(case)]) if cache is not None else {}
        self._new: dict[str, dict[str, str]] = {}

    def of(self, case: Case) -> dict[str, bytes]:
        pages = (json.loads(self._pages[key]) for key in _keys(case) if key in self._pages)
        return {name: bytes.fromhex(output) for page in pages for name, output in page.items()}

    def add(self, case: Case, outputs: Mapping[str, bytes]) -> None:
        if outputs and (free := next((key for key in _keys(case) if key not in self._pages), None)):
            self._new.setdefault(free, {}).update((name, output.hex()) for name, output in outputs.items())

    def save(self) -> None:
        if self._cache is not None and self._new:
            self._cache.remember({key: json.dumps(page).encode() for key, page in self._new.items()})


def _keys(case: Case) -> list[str]:
    question = digest(case.question, case.history)
    return [digest("local judge's outputs", question, page) for page in range(_PAGES)]
