"""Notices when a RAG system gets worse, and says why. Each name here is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "api.comparing": ("CompareResult", "MetricChange", "compare"),
    "api.gating": ("GateResult", "gate", "gate_async"),
    "api.runs": ("MetricResult", "RunResult"),
    "api.scoring": ("score", "score_async"),
    "api.stored": ("history", "load_run"),
    "domain.errors": ("InputError", "MeasurementError"),
}
__all__ = [
    "CompareResult",
    "GateResult",
    "InputError",
    "MeasurementError",
    "MetricChange",
    "MetricResult",
    "RunResult",
    "compare",
    "gate",
    "gate_async",
    "history",
    "load_run",
    "score",
    "score_async",
]

if TYPE_CHECKING:
    from monitor.api.comparing import CompareResult, MetricChange, compare
    from monitor.api.gating import GateResult, gate, gate_async
    from monitor.api.runs import MetricResult, RunResult
    from monitor.api.scoring import score, score_async
    from monitor.api.stored import history, load_run
    from monitor.domain.errors import InputError, MeasurementError
else:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                with import_module("monitor.api.garbage").collecting_seldom():
                    return getattr(import_module(f"monitor.{module}"), name)
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
