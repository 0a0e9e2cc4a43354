"""`dataset generate`: an eval set from documents."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, OptionalConfigFile
from monitor.cli.parsing import files_of
from monitor.cli.terminal import out, plain, print_error, print_json, print_labelled, progress_bar, run_until_stopped
from monitor.config.load import load_config, load_target
from monitor.config.settings import Config
from monitor.datasets.write import case_document
from monitor.diagnosis.lost_sources import FEWEST_CASES
from monitor.domain.cases import Case
from monitor.domain.grades import Tally, Usage
from monitor.domain.text import Document, counted
from monitor.generation.document_ids import checked_format
from monitor.generation.eval_file import cases_in
from monitor.generation.index import PassageIndex
from monitor.generation.llm_writer import LlmWriter
from monitor.generation.local_writer import LocalWriter
from monitor.generation.steps import DEFAULT_SIZE, MAX_SIZE, Generated, generate_cases
from monitor.generation.writers import Writer
from monitor.grading.judges import Judges

_SHOWN, _EXAMPLES = 20, 3


def generate(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A folder or file of documents.")],
    size: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_SIZE, metavar="N", help=f"Fill the set to N cases. A new one gets {DEFAULT_SIZE}."),
    ] = None,
    out_file: Annotated[Path, typer.Option("--out", metavar="FILE", help="A .jsonl or .csv file.")] = Path(
        "eval.jsonl"
    ),
    id_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="How the endpoint names a document, such as /docs/{path}.")
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="Use local models even if an LLM is configured.")] = False,
    config_file: OptionalConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run it again when the documents change: it adds cases for what is new, and lists those that are stale."""
    config, ignored = Config(), ("alerts", "server", *["judge"] * local)
    if config_file or DEFAULT_CONFIG.exists():
        config = load_config(config_file or DEFAULT_CONFIG, ignore=ignored, if_available=["targets"])
    id_format = id_format and checked_format(id_format)
    cases_in(out_file)  # a fault of the file is better heard of before the documents are read
    with PassageIndex(path, without=[out_file, *files_of(config)]) as index:
        result, usage = write_eval_set(index, out_file, config, size=size, id_format=id_format)
        if as_json:
            print_json(generation_document(index, out_file, result, usage))
        else:
            print_generation(index, out_file, result, usage)
    if result.stopped:
        print_error(f"It stopped early. {result.stopped}")
        sys.exit(3)


def write_eval_set(
    index: PassageIndex, file: Path, config: Config, *, size: int | None, id_format: str | None
) -> tuple[Generated, Usage]:
    tally = Tally()
    target = next((each for each in config.targets if each.has_dataset(file)), None)
    # The database holds the LLM's budget and people's edits. One that does not exist yet holds neither.
    stored = config.judge or (target and (config.database_file is None or config.database_file.exists()))

    async def work() -> Generated:
        async with AsyncExitStack() as stack:
            database = stack.enter_context(closing(config.open_database())) if stored else None
            judges = await stack.enter_async_context(Judges(database))
            writer: Writer = (
                LlmWriter(judges.client(config.judge), index, tally)
                if config.judge
                else LocalWriter(config.local_writer, judges.worker, index)
            )
            in_force: Sequence[Case] | None = None
            if database and target and (in_file := cases_in(file)):
                from monitor.review.editing import with_edits  # only now: SQLAlchemy is slow to import

                in_force = (await database.fetch(with_edits, load_target(config, target, in_file))).cases
            progress, today = stack.enter_context(progress_bar()), datetime.now(UTC).date()
            return await generate_cases(
                index, writer, file, size=size, id_format=id_format, today=today, progress=progress, in_force=in_force
            )

    return run_until_stopped(work()), tally.usage


def generation_document(index: PassageIndex, file: Path, result: Generated, usage: Usage) -> Document:
    return {
        "dataset": file,
        "documents": index.count()[0],
        "kept": result.kept,
        "added": [case_document(case) for case in result.added],
        "stale": [
            {"id": case.id, "question": case.question, "quotation": quotation, "cause": cause, "now": now}
            for case, quotation, cause, now in result.stale
        ],
        "skipped": [{"file": name, "cause": cause} for name, cause in index.skipped],
        "documents_with_few_cases": result.thin,
        "llm_calls": usage.calls,
        "stopped": result.stopped,
    }


def print_generation(index: PassageIndex, file: Path, result: Generated, usage: Usage) -> None:
    def say(text: str, style: str = "") -> None:
        out.print(plain(text, style=style), soft_wrap=True)

    for name, cause in index.skipped[:_SHOWN]:
        say(f"Skipped {name}: {cause}.", "yellow")
    if index.skipped_count > _SHOWN:
        say(f"Skipped {index.skipped_count - _SHOWN:,} more; --json lists them.", "yellow")
    added, documents = result.added, counted(index.count()[0], "document")
    kept = f", and kept the {result.kept:,} that it had" if result.kept else ""
    say(f"Read {documents}. Added {counted(len(added), 'case')} to {file}{kept}.", "bold")
    if added:
        kinds = Counter(case.query_type for case in added)
        mix = ": " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.items()) if len(kinds) > 1 else ""
        covered = counted(len({name for case in added for name in case.relevant_document_ids}), "document")
        writer = f"The LLM wrote them in {counted(usage.calls, 'call')}" if usage.calls else "Local models wrote them"
        say(f"{writer}, from {covered}{mix}. For example:")
        for case in added[:_EXAMPLES]:
            print_labelled([("Q", case.question), ("A", case.reference_answer or "(should be declined)")])
        say("Some may be wrong. Read and correct them on the Cases page of `rag-monitor serve`.")
    if result.thin:
        more = f", and {len(result.thin) - _SHOWN:,} more" if result.thin[_SHOWN:] else ""
        thin = f"{', '.join(result.thin[:_SHOWN])}{more}"
        say(f"With under {FEWEST_CASES} cases, these could be lost without an alert: {thin}.", "yellow")
    if (result.thin or len(added) < result.wanted) and not result.stopped:
        say(_how_to_get_more(result, by_llm=bool(usage.calls)))
    if result.stale:
        say(f"\nThe quotation is gone for {counted(len(result.stale), 'case')}. Correct or retire each:", "yellow")
    for case, quotation, cause, now in result.stale:
        say(f"{case.id}  {case.question} ({cause})")
        print_labelled([("Was", quotation), *([("Now", now)] if now else [])])


def _how_to_get_more(result: Generated, *, by_llm: bool) -> str:
    again = f"run `rag-monitor dataset generate` with a --size above {result.kept + len(result.added)}"
    if result.has_text_left:
        return f"For more cases, {again}."
    with_llm = "" if by_llm else f", or set an LLM under `judge` and {again}"
    return f"The documents gave no more good questions. Add your own on the Cases page{with_llm}."
