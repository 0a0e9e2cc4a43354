"""Running a check. Whatever goes wrong in it is a failed grade, and holds up nothing else."""

import asyncio
import inspect
import json
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any

from monitor.domain.answers import Item
from monitor.domain.digest import digest
from monitor.domain.grades import Failed, Grade, Score, Skipped
from monitor.domain.text import short, storable
from monitor.scorers.checks.settings import CheckSettings

_RULES_VERSION = 1


class _Unusable(Exception):
    """Completes "The check NAME ..."."""


class Check:
    """Its file is read once, so that the version and the grades of a run are of the same text."""

    def __init__(self, name: str, settings: CheckSettings) -> None:
        self._name, self._settings = name, settings
        self._source, self._unreadable = "", ""
        if file := settings.file:
            try:
                self._source = file.read_text(encoding="utf-8-sig")
            except (OSError, ValueError) as error:
                self._unreadable = f"cannot read {file.name}: {getattr(error, 'strerror', 'it is not UTF-8 text')}"
        self.version = digest(_RULES_VERSION, settings.rules, self._source)

    async def grade(self, items: Sequence[Item]) -> list[Grade]:
        done, unwanted = SimpleQueue[Grade | None](), threading.Event()

        def work() -> None:
            grade = self._loaded()
            for item in items:
                if unwanted.is_set():
                    return
                done.put(grade if isinstance(grade, Failed) else self._guarded(grade, item))

        def collect() -> list[Grade]:
            grades: list[Grade] = []
            try:
                while len(grades) < len(items) and (grade := done.get(timeout=self._settings.timeout_seconds)):
                    grades.append(grade)
            except Empty:
                grades += [self._too_slow] * (len(items) - len(grades))
            return grades

        # A thread cannot be stopped, and only a daemon thread lets the process end without it.
        threading.Thread(target=work, name=f"check {self._name}", daemon=True).start()
        try:
            return await asyncio.to_thread(collect)
        finally:
            unwanted.set()
            done.put(None)

    def why_unusable(self) -> str | None:
        return loaded.reason if isinstance(loaded := self._loaded(), Failed) else None

    def _loaded(self) -> Callable[[Item], Grade] | Failed:
        try:
            return self._load()
        except BaseException as error:  # a user's code may well call sys.exit
            return self._failed(error)

    def _guarded(self, grade: Callable[[Item], Grade], item: Item) -> Grade:
        try:
            return grade(item)
        except BaseException as error:
            return self._failed(error)

    def _load(self) -> Callable[[Item], Grade]:
        settings, file = self._settings, self._settings.file
        if self._unreadable:
            raise _Unusable(self._unreadable)
        if not (file and settings.python):
            from monitor.scorers.checks.rules import Rules  # `regex` is slow to import

            try:
                return Rules(settings, json.loads(self._source) if file else settings.json_schema)
            except ValueError as error:
                raise _Unusable(f"cannot use its schema ({error})") from None
        name = settings.python.rpartition(":")[2]
        if not callable(function := getattr(_module(file, self._source), name, None)):
            raise _Unusable(f"needs a function {name}, which {file.name} does not have")
        try:
            inspect.signature(function).bind(None, None)
        except TypeError:
            raise _Unusable(f"needs {name} to take two arguments, (case, answer)") from None
        return lambda item: _as_grade(function(*item))

    @property
    def _too_slow(self) -> Failed:
        return Failed(f"The check {self._name} took over {self._settings.timeout_seconds:g} s for one answer.")

    def _failed(self, error: BaseException) -> Failed:
        """The error's own words are left out: they may hold a secret of the user's code."""
        if isinstance(error, _Unusable):
            return Failed(f"The check {self._name} {error}.")
        file = self._settings.file
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        where = f" at {file.name}:{line}" if file and line else ""
        return Failed(f"The check {self._name} raised {type(error).__name__}{where}.")


@lru_cache(maxsize=32)
def _module(file: Path, source: str) -> ModuleType:
    """Run once for each version of the file, which may import the modules beside it."""
    module = ModuleType(f"rag_monitor_checks_{digest(str(file))}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(source, str(file), "exec"), module.__dict__)
    return module


def _as_grade(returned: Any) -> Grade:
    if inspect.iscoroutine(returned):
        returned = asyncio.run(returned)
    value, reason = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, "")
    reason = storable(short(str(reason), 1000))
    if value is None:
        return Skipped(reason or "the check returned None")
    if not (hasattr(value, "__float__") and 0 <= float(value) <= 1):
        shown = f"{float(value):g}" if hasattr(value, "__float__") else f"a {type(value).__name__}"
        raise _Unusable(f"returned {shown}, where True, False or a number from 0 to 1 belongs")
    return Score(float(value), reason)
