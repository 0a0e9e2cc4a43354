"""The arguments that the Python API's functions share, checked and turned into settings."""

import asyncio
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from monitor.api.blocking import calling_thread
from monitor.config.load import load_config
from monitor.config.mistakes import mistakes_in
from monitor.config.settings import Config
from monitor.config.targets import TargetSettings
from monitor.datasets.settings import FIELDS, Columns
from monitor.domain.errors import InputError
from monitor.domain.metrics import CORRECTNESS, metric_named
from monitor.endpoints.settings import EndpointSettings

DEFAULT_CONFIG = Path("monitor.yaml")
_UNCONFIGURED_TARGET = "candidate"

Settings = TypeVar("Settings", bound=BaseModel)


class DataFrame(Protocol):
    """Of pandas, Polars or Arrow."""

    @property
    def columns(self) -> Any: ...


FilePath = str | PathLike[str]
Rows = FilePath | Iterable[Mapping[str, Any] | str] | Mapping[str, Any] | DataFrame
System = str | Callable[..., Any]  # a URL, or a function of the question
ConfigSource = FilePath | Mapping[str, Any] | Config
ColumnNames = Mapping[Any, str | None]
PassRates = float | Mapping[str, float]


@contextmanager
def naming_arguments() -> Iterator[None]:
    """Errors are worded once, for the commands."""
    try:
        yield
    except InputError as error:
        if "--" in str(error):
            error.add_note("In Python, --min-pass-rate is `min_pass_rate=`, --column is `columns={...}`, and so on.")
        raise


def read_config(source: ConfigSource, *, database: bool = True) -> Config:
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return validated(Config, source)
    return load_config(Path(source), ignore=("alerts", "server", *(() if database else ("database",))))


def has_database(source: ConfigSource | None) -> bool:
    """Settings given as a dict leave no file behind unless they name one."""
    return source is not None and (not isinstance(source, Mapping) or "database" in source)


def validated(section: type[Settings], written: Mapping[str, Any]) -> Settings:
    try:
        return section.model_validate(dict(written))
    except ValidationError as error:
        raise InputError("\n  ".join(map(str, mistakes_in(error)))) from None


def chosen_metrics(names: Iterable[str] | None, config: Config) -> tuple[str, ...]:
    if names is None:
        return ()
    listed = names.split(",") if isinstance(names, str) else names
    metrics = tuple(dict.fromkeys(filter(None, map(str.strip, listed)))) or ("",)
    config.require_known_metrics(metrics, "--metrics", quoting=True)
    return metrics


def pass_rates(given: PassRates | None, metrics: Collection[str], marks: Mapping[str, float]) -> dict[str, float]:
    rates = dict(given) if isinstance(given, Mapping) else {} if given is None else {CORRECTNESS: given}
    require_shares(rates, "--min-pass-rate")
    for metric, share in rates.items():
        if metric not in metrics:
            raise InputError(f"--min-pass-rate is about {metric}, which is not being scored. Write METRIC={share:g}.")
        if marks.get(metric, metric_named(metric).pass_mark) is None:
            raise InputError(f"--min-pass-rate: {metric} has no pass mark. Give it one under `pass_marks`.")
    return rates


def require_shares(shares: Mapping[str, float], what: str) -> None:
    for metric, share in shares.items():
        if not (isinstance(share, int | float) and 0 <= share <= 1):
            raise InputError(f"{what} of {metric}: expected a share from 0 to 1, such as 0.9.")


def target_for(
    system: System | None,
    configured: TargetSettings | None,
    endpoint: Mapping[str, Any] | None,
    *,
    keep_credentials: bool = False,
) -> TargetSettings | None:
    """The configured target, or a new one, aimed at `system`. `endpoint` replaces the configured section."""
    if system is None:
        if endpoint is not None:
            raise InputError("`endpoint` needs a `system`: the URL or function that it describes.")
        return configured
    if callable(system):
        settings = _function_settings(system, endpoint or {})
    elif configured and endpoint is None:
        settings = configured.require_endpoint().aimed_at(system, keep_credentials=keep_credentials)
    else:
        settings = validated(EndpointSettings, {**(endpoint or {}), "url": system})
    if configured:
        return configured.model_copy(update={"endpoint": settings})
    return TargetSettings(name=_UNCONFIGURED_TARGET, dataset=Path(), endpoint=settings)


def _function_settings(function: Callable[..., Any], written: Mapping[str, Any]) -> EndpointSettings:
    from monitor.endpoints.function import FUNCTION_URL, FunctionSettings, function_body  # httpx is slow to import

    try:
        body = function_body(function)
    except (TypeError, ValueError) as error:
        raise InputError(f"The function must take the question as its first argument ({error}).") from None
    is_async = any(
        test(each)
        for test in (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        for each in (function, type(function).__call__)
    )
    # A plain function may not be safe for threads, so it gets more than its caller's only when asked.
    defaults = {} if is_async else {"concurrency": 1}

    async def call(bound: Callable[[], Any]) -> Any:
        if is_async:
            return bound()
        if settings.concurrency == 1 and (thread := calling_thread.get()):
            return await asyncio.get_running_loop().run_in_executor(thread, bound)
        return await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, bound)

    fixed = {"url": FUNCTION_URL, "body": body, "function": function, "call": call}
    settings = validated(FunctionSettings, {**defaults, **written, **fixed})
    threads = ThreadPoolExecutor(settings.concurrency)
    # A thread cannot be interrupted, so a deadline would only start the next call beside it.
    return settings if is_async else settings.model_copy(update={"timeout_seconds": math.inf})


def checked_columns(columns: ColumnNames | None) -> Columns:
    if unknown := [name for name in columns or () if name not in FIELDS]:
        raise InputError(f"columns: {unknown[0]!r} is not a field. The keys are ours: {', '.join(FIELDS)}.")
    return {field: columns[field] for field in FIELDS if columns and field in columns}
