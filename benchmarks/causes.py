"""How often an injected fault gets the right cause: `python -m benchmarks.causes FOLDER`.

The folder holds `corpus.jsonl` and `cases.jsonl`. The sample service answers from it for 30 healthy days. Each trial
then injects one fault into a copy of that history, and makes one run of the real pipeline with the local judge.

The published figures are for the first 150 cases of a SQuAD 2.0 sample, with `--shown "passages and ids" --shown
"passages only"`. A fault hits the documents behind 5 to 25% of the answerable questions, and edits are aimed at
questions whose answer holds a number. "No alert" means none on the fault's first day.
"""

import argparse
import asyncio
import random
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from monitor.config.load import load_target
from monitor.config.settings import Config
from monitor.demo.rag import FaultKind
from monitor.demo.service import SampleService, sample_service
from monitor.demo.story import TARGET, backdated_run, build_history
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause
from monitor.domain.cases import Case
from monitor.grading.judges import Judges
from monitor.run.monitor import Monitor
from monitor.store.database import Database

RIGHT_CAUSE: dict[FaultKind, Cause] = {
    "index": Cause.RETRIEVAL,
    "generation": Cause.GENERATION,
    "refusals": Cause.REFUSALS,
    "sources": Cause.SOURCES_CHANGED,
}
METRICS = ["correctness", "faithfulness", "recall@3", "appropriate_decline", "no_false_decline"]
SMALLEST_FAULT, LARGEST_FAULT = 0.05, 0.25  # as shares of the answerable questions
SHOWN = {"passages and ids": {}, "passages only": {"document_ids": None}, "ids only": {"contexts": None}}
TODAY = datetime(2026, 3, 31, 6, tzinfo=UTC)


def documents_to_hit(kind: FaultKind, cases: Sequence[Case], chance: random.Random) -> set[str]:
    """The documents behind a random share of the questions, whether or not the service gets those right."""
    answerable = [case for case in cases if case.relevant_document_ids and case.reference_answer]
    size = round(chance.uniform(SMALLEST_FAULT, LARGEST_FAULT) * len(answerable))
    if kind == "sources":  # it edits numbers, which changes no other kind of answer
        answerable = [case for case in answerable if re.search("[1-9]", case.reference_answer or "")]
    return {case.relevant_document_ids[0] for case in chance.sample(answerable, min(size, len(answerable)))}


@contextmanager
def monitor_in(folder: Path, config: Config, judges: Judges) -> Iterator[Monitor]:
    with closing(Database("sqlite:///monitor.db", folder)) as database:
        yield Monitor(config, database, judges)


async def measure(options: argparse.Namespace, service: SampleService, judges: Judges, shown: str) -> None:
    endpoint = {"url": service.url, **SHOWN[shown]}
    settings = {"name": TARGET, "dataset": options.folder / "cases.jsonl", "metrics": METRICS, "endpoint": endpoint}
    config = Config.model_validate({"targets": [settings]})
    cases = load_target(config, config.targets[0]).cases[: options.cases]
    target = load_target(config, config.targets[0], cases)
    with tempfile.TemporaryDirectory() as history:
        service.rag.mend()
        with monitor_in(Path(history), config, judges) as monitor:
            healthy = await build_history(monitor, target, TODAY, days=30)
        if any(run.alerts for run in healthy):
            print(f"The healthy history raised an alert: {next(run.alerts for run in healthy if run.alerts)}")
        for kind, right in RIGHT_CAUSE.items():
            causes: Counter[Cause | None] = Counter()
            for trial in range(options.trials):
                documents = documents_to_hit(kind, cases, random.Random(f"{options.seed} {kind} {trial}"))
                service.rag.mend()
                service.rag.damage(kind, documents=documents)
                with tempfile.TemporaryDirectory() as copy:
                    shutil.copytree(history, copy, dirs_exist_ok=True)
                    with monitor_in(Path(copy), config, judges) as monitor:
                        run = await backdated_run(monitor, target, TODAY)
                alert = next((each for each in run.alerts if each.kind is Kind.QUALITY_DROP), None)
                causes[alert.cause if alert else None] += 1
                if options.verbose:
                    print(f"  {kind}, {len(documents)} documents: {alert.summary if alert else 'no alert'}", flush=True)
            counts = [causes.pop(outcome, 0) for outcome in (right, Cause.UNKNOWN, None)]
            wrong = ", ".join(f"{count} {cause}" for cause, count in causes.items()) or 0
            print("|", " | ".join(map(str, [shown, kind, options.trials, *counts, wrong])), "|", flush=True)


async def main(options: argparse.Namespace) -> None:
    print("| Endpoint shows | Fault | Injected | Right cause | Unknown | No alert | Wrong cause |")
    print("|---|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        verdicts = options.verdicts or Path(scratch, "verdicts.db")
        with closing(Database(f"sqlite:///{verdicts.absolute()}")) as database:
            async with Judges(database) as judges:
                for shown in options.shown or SHOWN:
                    with sample_service(options.folder / "corpus.jsonl", seed=options.seed) as service:
                        await measure(options, service, judges, shown)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=150, help="use this many, from the top of the file")
    parser.add_argument("--trials", type=int, default=20, help="for each kind of fault")
    parser.add_argument("--seed", type=int, default=1, help="0 was used in development")
    parser.add_argument("--shown", action="append", choices=SHOWN, help="what the endpoint exposes; by default each")
    parser.add_argument("--verdicts", type=Path, help="a SQLite file that keeps the judge's verdicts for the next time")
    parser.add_argument("--verbose", action="store_true", help="print each alert's opening sentence")
    asyncio.run(main(parser.parse_args()))
