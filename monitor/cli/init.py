"""`init`: from a URL to a configuration that runs."""

import asyncio
import json
import os
import re
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from pydantic import ValidationError

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ColumnOptions, ConfigFile
from monitor.cli.parsing import parse_columns
from monitor.cli.terminal import out, plain, print_json, table
from monitor.config.load import expanded
from monitor.config.targets import TargetSettings
from monitor.datasets.columns import how_to_map, listed
from monitor.datasets.load import Dataset, load_eval_set
from monitor.datasets.suggestions import as_options, suggestion_note
from monitor.domain.errors import InputError
from monitor.endpoints.discovery import draft
from monitor.endpoints.discovery.probe import Discovery, discover, with_query
from monitor.endpoints.discovery.secrets import SecretVariables, literally
from monitor.endpoints.paths import differ_by_parts, without_parts
from monitor.endpoints.settings import EndpointSettings
from monitor.scorers.llm.models import SUGGESTED_MODEL

_ANY_QUESTION = "What topics can you answer questions about?"
_EVAL_SUFFIXES = (".jsonl", ".json", ".yaml", ".yml", ".csv", ".tsv", ".xlsx")
_EVAL_NAME = re.compile(r"eval|golden|question|case|test.?set|(?<![a-z])qa", re.IGNORECASE)
_FILES_TRIED = 20


def init(
    context: typer.Context,
    url: Annotated[str, typer.Argument(metavar="URL", help="Where the RAG system takes a question.")],
    header: Annotated[
        list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="A header to send; repeatable.")
    ] = None,
    dataset: Annotated[Path | None, typer.Option(metavar="FILE", help="The eval set.")] = None,
    documents: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write the eval set from this folder or file of documents.")
    ] = None,
    size: Annotated[int | None, typer.Option(min=1, max=10_000, metavar="N", help="How many cases to write.")] = None,
    column: ColumnOptions = None,
    target: Annotated[str, typer.Option(metavar="NAME", help="What to call this RAG system.")] = "rag",
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="The kind of service, if you know it.")] = None,
    question: Annotated[str | None, typer.Option(metavar="TEXT", help="A question that it can answer.")] = None,
    body: Annotated[
        str | None, typer.Option(metavar="JSON", help="Fields to add to the request, or all of it.")
    ] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="A private CA's certificate.")] = None,
    identity: Annotated[
        str | None, typer.Option(metavar="NAME", help="A cloud identity: aws, or its settings as JSON.")
    ] = None,
    oauth: Annotated[
        str | None, typer.Option(metavar="JSON", help="OAuth2 client credentials: token_url, client_id, client_secret.")
    ] = None,
    canary: Annotated[
        bool, typer.Option("--canary", help="Also ask 5 questions every 15 minutes, to find a fault within the hour.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    force: Annotated[bool, typer.Option("--force", help="Replace the configuration file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """It asks one question, and works out the mapping from the reply."""
    if os.path.lexists(config) and not force:
        raise InputError(f"{config} exists. Name another file with --config, or replace it with --force.")
    if column and not dataset:
        raise InputError("--column needs --dataset.")
    if (column and documents) or (size and not documents):
        raise InputError("--size goes with --documents, and --column does not.")
    folder, columns = config.parent, parse_columns(column)
    source, read = None, None
    if documents:
        from monitor.cli.init_documents import DocumentStart  # slow to import

        dataset = dataset or _own_file_in(folder, DocumentStart.wrote)
        source = DocumentStart(context, documents, dataset)
        question = question or source.question
    else:
        dataset, read = (dataset, load_eval_set(dataset, columns)) if dataset else _eval_set_in(folder)
    cases = read.cases if read else ()
    answerable = (case.question for case in cases if not case.should_decline and not case.history)
    question = (question or "").strip() or next(answerable, _ANY_QUESTION)

    headers, extra = _headers(header or []), _json_object(body, "--body", '{"model": "support"}')
    logins = _logins(identity, oauth)
    typed = {"url": url, "headers": headers, "preset": preset, "body": extra, "ca_file": ca_file and str(ca_file)}
    typed |= logins
    given = cast("dict[str, Any]", expanded({key: value for key, value in typed.items() if value}, (), folder, []))
    settings = _validated(given, target)
    expected_ids = {document for case in cases for document in case.relevant_document_ids}
    expected_ids |= source.likely_ids if source else set()
    finding = asyncio.run(
        discover(given | {"url": settings.url.get_secret_value()}, question, expected_ids=expected_ids)
    )

    variables, keys = SecretVariables(), literally(finding.keys)
    endpoint: dict[str, Any] = {"url": with_query(variables.in_url(url.strip()), keys.pop("query", {})), **keys}
    if headers:
        endpoint["headers"] = variables.in_headers(headers)
    if extra:
        endpoint["body"] = endpoint["body"] | variables.in_body(extra)
    for name, login in logins.items():
        endpoint[name] = variables.in_login(login, name)
        if file := login.get("credentials_file"):
            endpoint[name]["credentials_file"] = _path_from(folder, Path(file))
    if ca_file:
        endpoint["ca_file"] = _path_from(folder, ca_file)

    notes = [*finding.notes, *(_notes_on(read) if read else ())]
    if source:
        match = source.write(finding.settings, size)
        endpoint |= match.endpoint_keys
        columns |= {} if match.comparable else {"relevant_document_ids": None}
        notes += filter(None, [match.note])
    elif differ_by_parts(finding.answer.document_ids or (), expected_ids):
        endpoint["document_ids"] = without_parts(finding.settings.document_ids)
        notes.append("The eval set names whole documents, so endpoint.document_ids cuts off the page or chunk.")
    if dataset is None:
        dataset = _own_file_in(folder)
        _write(dataset, json.dumps({"question": question, "reference_answer": None}) + "\n", replace=False)
        notes.append(
            f"{dataset} is a starter eval set. Add questions, each with a reference_answer to be scored against."
        )
    text = draft.configuration(
        target,
        _path_from(folder, dataset),
        endpoint,
        variables.to_set,
        columns,
        judge_model=SUGGESTED_MODEL,
        canary=canary,
    )
    _write(config, text, replace=force)

    if as_json:
        answer = finding.answer
        found = {"answer": answer.text, "contexts": answer.contexts, "document_ids": answer.document_ids}
        written = {"config": config, "target": target, "dataset": dataset, "endpoint": endpoint}
        written |= {"generated": source.document()} if source else {}
        print_json(written | {"question": question, **found, "environment": variables.to_set, "notes": notes})
        return
    _show(settings.safe_url, question, finding)
    if source:
        source.show()
    for note in notes:
        out.print(plain(note, style="yellow"), soft_wrap=True)
    out.print(plain(f"Wrote {config}, with the eval set {dataset}."), soft_wrap=True)
    if not canary:
        offer = (
            "To find a fault in minutes and not at the next run, uncomment `canary` there: 480 more questions a day."
        )
        out.print(plain(offer), soft_wrap=True)
    for variable, meaning in variables.to_set.items():
        out.print(plain(f"Set the environment variable {variable} to {meaning}.", style="bold"), soft_wrap=True)
    out.print(
        plain(f"Next: rag-monitor check{'' if config == DEFAULT_CONFIG else f' --config {config}'}"), soft_wrap=True
    )


def _own_file_in(folder: Path, may_reuse: Callable[[Path], bool] = lambda _: False) -> Path:
    names = (folder / f"eval{f'-{number}' if number > 1 else ''}.jsonl" for number in count(1))
    return next(name for name in names if may_reuse(name) or not os.path.lexists(name))


def _notes_on(read: Dataset) -> Iterator[str]:
    yield from read.notes
    if read.ignored:
        yield f"These columns of the eval set are not used: {listed(read.ignored)}."
    if read.suggested:
        yield suggestion_note(f"run this again, adding --force {as_options(read.suggested)}")
    if not any(case.references for case in read.cases):
        yield f"No case has a reference answer, so correctness will not be scored. {how_to_map('reference_answer')}."


def _eval_set_in(folder: Path) -> tuple[Path | None, Dataset | None]:
    """A file here or one folder down that reads as an eval set, and is named like one or has reference answers."""

    def is_named(path: Path) -> bool:
        return bool(_EVAL_NAME.search(str(path.relative_to(folder))))

    nearby = (*folder.glob("[!.]*"), *filter(is_named, folder.glob("[!.]*/*")))
    files = [path for path in nearby if path.suffix.lower() in _EVAL_SUFFIXES and path.is_file()]
    bare: tuple[Path | None, Dataset | None] = None, None
    for path in sorted(files, key=lambda path: (not is_named(path), len(path.parts), path))[:_FILES_TRIED]:
        try:
            read = load_eval_set(path)
        except InputError:
            continue
        if any(case.references for case in read.cases):
            return path, read
        if is_named(path) and not bare[0]:
            bare = path, read
    return bare


def _headers(typed: list[str]) -> dict[str, str]:
    matches = [re.fullmatch(r"\s*([\w.-]+)\s*[:=]\s*(.*?)\s*", header, re.DOTALL) for header in typed]
    if not all(matches):
        raise InputError("Write each --header as 'Name: value'.")
    return {match[1]: match[2] for match in matches if match}


def _json_object(typed: str | None, option: str, example: str) -> dict[str, Any]:
    try:
        found = json.loads(typed or "{}")
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise InputError(f"{option} must be a JSON object, such as '{example}'.")
    return found


def _logins(identity: str | None, oauth: str | None) -> dict[str, dict[str, Any]]:
    named = json.dumps({"provider": identity}) if identity and identity.isalpha() else identity
    sections = {
        "identity": _json_object(named, "--identity", '{"provider": "aws", "profile": "prod"}'),
        "oauth": _json_object(
            oauth, "--oauth", '{"token_url": "URL", "client_id": "ID", "client_secret": "${SECRET}"}'
        ),
    }
    return {name: section for name, section in sections.items() if section}


def _validated(given: dict[str, Any], target: str) -> EndpointSettings:
    """Refuse bad options before anything is sent."""
    # Where the question goes is not known yet.
    endpoint = given | {"body": {"question": "{{question}}"} | given.get("body", {})}
    try:
        return TargetSettings.model_validate(
            {"name": target, "dataset": "unknown", "endpoint": endpoint}
        ).require_endpoint()
    except ValidationError as error:
        problem = error.errors()[0]
        key = next(
            (key for key in problem["loc"] if key != "endpoint"),
            next(iter(given.keys() & {"identity", "oauth"}), "body"),
        )
        option = {"url": "URL", "headers": "--header", "name": "--target"}.get(str(key), f"--{key}")
        option += "".join(f", {part}" for part in problem["loc"][2:3] if key in ("identity", "oauth"))
        raise InputError(f"{option}: {problem['msg'].removeprefix('Value error, ')}") from None


def _path_from(folder: Path, file: Path) -> str:
    """Relative, so that the folder can move, unless the user pointed somewhere else by an absolute path."""
    relative = os.path.relpath(file.parent.resolve() / file.name, folder.resolve())
    return str(file) if file.is_absolute() and relative.startswith("..") else relative


def _write(path: Path, text: str, *, replace: bool) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if replace else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def _show(url: str, question: str, finding: Discovery) -> None:
    answer = finding.answer
    passages = f"{len(answer.contexts)}: {answer.contexts[0]}" if answer.contexts else "none"
    rows = {
        "Service": finding.keys.get("preset"),
        "Question": question,
        "Answer": answer.text or "(empty)",
        "Passages": passages,
        "Document ids": ", ".join(answer.document_ids or ["none"]),
        "Titles": ", ".join(answer.titles or ()),
        "Version": answer.system_version,
        "Tokens": None if answer.tokens is None else f"{answer.tokens:,}",
        "Latency": f"{answer.latency_seconds:.2f} s",
    }
    shown = table("", "Found", title=url)
    for label, value in rows.items():
        if value:
            shown.add_row(label, plain(value, width=200))
    out.print(shown)
    out.print()
