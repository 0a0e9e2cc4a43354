"""From a configuration and a candidate's address to the gate's reports."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from monitor.config.settings import Config
from monitor.config.targets import Target
from monitor.domain.errors import InputError
from monitor.endpoints.client import HttpEndpoint
from monitor.gating.candidate import Gate, GateOptions, Report
from monitor.grading.evaluator import Progress, no_progress, together
from monitor.grading.judges import Judges
from monitor.store.database import Database


async def run_gates(
    config: Config,
    database: Database | None,
    plans: Sequence[tuple[Target, GateOptions]],
    progress: Progress = no_progress,
) -> list[Report]:
    """Every gate is prepared before any is carried out, so that one which could not fail costs nothing."""
    room = asyncio.Semaphore(config.parallel_runs)

    async def carry_out(gate: Gate) -> Report:
        async with room, HttpEndpoint(gate.target.settings.require_endpoint()) as endpoint:
            return await gate.carry_out(endpoint)

    async with Judges(database) as judges:
        gates = []
        for target, options in plans:
            evaluator = await judges.evaluator(config, target.name, target.metrics, progress)
            gates.append(Gate(target, options, evaluator, database, datetime.now(UTC)))
            await gates[-1].prepare()
        return await together(map(carry_out, gates))


def with_judge_model(config: Config, model: str | None) -> Config:
    if model is None:
        return config
    if config.judge is None or not model.strip():
        raise InputError("--judge-model needs a model's name, and a `judge` section that says where to find it.")
    return config.model_copy(update={"judge": config.judge.model_copy(update={"model": model.strip()})})
