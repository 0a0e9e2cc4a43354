"""Which run a log line belongs to."""

from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType

run_context: ContextVar[Mapping[str, object]] = ContextVar("run_context", default=MappingProxyType({}))
