"""Damaged input gives a result that can be stored and shown, or an error that says where the fault is.

Wherever the damage moves a secret or a personal detail, it is not stored or quoted.
"""

import asyncio
import gzip
import json
import re
import zipfile
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from functools import cache
from io import BytesIO
from urllib.parse import urlencode

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from monitor.config.load import load_config
from monitor.datasets.load import load_answers, load_eval_set
from monitor.datasets.traffic import QueryReader
from monitor.datasets.write_back import with_edits_written
from monitor.detection.behaviour import Behaviour
from monitor.domain.answers import Answer, Record
from monitor.domain.errors import InputError
from monitor.endpoints.errors import EndpointError
from monitor.generation.index import PassageIndex
from monitor.scorers.checks.check import Check
from monitor.store.database import Database
from monitor.traces.files import holds_traces, spans_in_file
from monitor.traffic.finished_traces import finish_due
from monitor.traffic.intake import Intake, take_in
from monitor.traffic.receiver import Receiver
from monitor.traffic.trace_import import TraceImport, import_traces
from tests.datasets.test_conversations import DEEPEVAL, RAGAS, REFUND
from tests.datasets.test_limits import workbook_bytes
from tests.datasets.test_strangers_files import ANSWERED, ASKED, table
from tests.datasets.test_write_back import LAYOUTS, usual_edits
from tests.domain.test_tools import FORMS
from tests.endpoints.shapes import SHAPES
from tests.endpoints.test_mapping import read
from tests.generation.test_documents import FACT, pdf, write_word
from tests.support.damage import damaged, damaged_bytes
from tests.support.rig import open_rig
from tests.support.traffic import everything_in
from tests.traces.spans import ANSWER, QUESTION, START, Desk, as_json, as_protobuf, rag_trace, request, span
from tests.traces.test_conventions import CONVENTIONS
from tests.web.site import HTML, open_site

MARKER = "marker7f3a"
PERSONAL = f"{MARKER}@example.com, sk-{MARKER}0123456789"
RANDOM = st.randoms(use_true_random=True)
CALLS = [{"name": "get_order", "arguments": {"id": 7}, "result": {"type": "text", "text": "shipped"}}]
ROW = {
    "id": "a",
    "question": "How long?",
    "reference_answer": "30 days",
    "generated_answer": "A month [1].",
    "contexts": [{"id": "doc", "text": "30 days"}],
    "history": [{"role": "user", "content": "Hi"}],
    "expected_tools": CALLS,
    "tool_calls": CALLS,
    "labels": {"correctness": 1},
    "must_pass": True,
    "quotations": ["30 days"],
    "last_verified": "2026-03-02",
}
EVENT = {"time": "2026-03-02T09:30:00Z", "user_group": "a", "feedback": "down", "metadata": {"model": "m"}}
ROWS = [ROW, REFUND, RAGAS, DEEPEVAL]
ROWS += [{"vars": {"query": "{{a}}?", "a": "b"}, "assert": [{"type": "equals", "value": "{{a}}"}]}]
ROWS += [{"conversationTurns": [{"prompt": {"content": [{"text": "a"}]}, "referenceResponses": []}]}]


def at_random(test):
    return settings(max_examples=settings().max_examples // 2)(given(RANDOM)(test))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@pytest.fixture(scope="module")
def desk(folder):
    """What was stored is searched once, at the end."""
    with closing(Database(f"sqlite:///{folder}/traffic.db")) as database:
        yield Desk(database)
        assert re.findall(f".{{0,80}}{MARKER}", everything_in(database)) == []


@contextmanager
def or_an_error_naming(name):
    try:
        yield
    except InputError as error:
        assert name in str(error)
        assert MARKER.encode() not in str(error).encode()


@cache
def adapter(kind):
    return TypeAdapter(kind)


def assert_storable(kind, value):
    assert b"\\u0000" not in adapter(kind).dump_json(value).replace(b"\\\\", b"")


def saved_rows(folder, rows, random):
    """Damaged, in one of the formats."""
    path, rows = folder / random.choice(["a.jsonl", "a.json", "a.yaml", "a.csv"]), [damaged(rows[0], random), *rows[1:]]
    if path.suffix == ".csv" and isinstance(rows[0], dict):
        text = table({key: each if isinstance(each, str) else json.dumps(each) for key, each in rows[0].items()})
    else:
        text = "\n".join(map(json.dumps, rows)) if path.suffix == ".jsonl" else json.dumps(rows)
    path.write_text(text, errors="replace")
    return path


def write_back(path):
    with or_an_error_naming(path.name):
        assert_storable(tuple[Record, ...], (dataset := load_eval_set(path)).records)
        if len(dataset.cases) > 1:
            with_edits_written(path, {}, usual_edits(dataset.cases))


@cache
def workbook():
    return workbook_bytes(B1="answer", B2=0.5, A3="Who?", A4="When?")


def with_personal_details(value):
    text = json.dumps(value)
    for said in QUESTION, ANSWER, "How long?", "30 days", "Zw\\u00f6lf Liter", "hipped":
        text = text.replace(said, f"{said} {PERSONAL}")
    return json.loads(text)


def a_row(random):
    return random.choice([*ROWS, *[{"input": random.choice(ASKED), "output": random.choice(ANSWERED)}] * 3])


@at_random
def test_spans_of_each_convention(desk, random):
    whole, trace = with_personal_details(random.choice(list(CONVENTIONS.values()))), random.getrandbits(60)
    harmed = [each for each in (damaged(each, random) for each in whole) if isinstance(each, dict)]
    # An SDK writes what is nested as JSON.
    flat = (
        {
            name: json.dumps(value) if len(str(value)) > 999 and not isinstance(value, str) else value
            for name, value in each.items()
        }
        for each in harmed
    )
    with suppress(InputError):
        desk.send([span(number, attributes, trace=trace) for number, attributes in enumerate(flat, 1)])
    desk.now += timedelta(seconds=60)
    finish_due(desk.database, [desk.target], {}, desk.now)


@at_random
def test_files_of_traces(folder, desk, random):
    spans = rag_trace(random.getrandbits(60))
    content = random.choice(
        [
            lambda: json.dumps(damaged(request(spans), random)).encode(),
            lambda: json.dumps(damaged(request(spans), random)).encode(),
            lambda: damaged_bytes(as_json(spans), random),
            lambda: damaged_bytes(as_protobuf(spans), random),
            lambda: damaged_bytes(len(as_protobuf(spans)).to_bytes(4) + as_protobuf(spans), random),
        ]
    )()
    path = folder / random.choice(["traces"] * 4 + ["traces.gz"])
    path.write_bytes(damaged_bytes(gzip.compress(content), random) if path.suffix else content)
    with or_an_error_naming(path.name):
        if holds_traces(path):
            import_traces(desk.database, desk.target, None, spans_in_file(path), TraceImport())


@at_random
def test_eval_sets_and_labelled_answers(folder, random):
    path = saved_rows(folder, [a_row(random), {"question": "Why?"}], random)
    with or_an_error_naming(path.name):
        assert_storable(tuple[Record, ...], load_answers(path).records)
    write_back(path)


@at_random
def test_layouts_that_are_written_back(folder, random):
    path = folder / random.choice(list(LAYOUTS))
    text = LAYOUTS[path.name][0]
    if path.name == "promptfoo.yaml" and random.randint(0, 1):
        path.write_text(json.dumps(damaged(yaml.safe_load(text), random)))
    elif path.suffix == ".json" and "lines" not in path.name and random.randint(0, 1):
        path.write_text(json.dumps(damaged(json.loads(text), random)))
    else:
        path.write_bytes(damaged_bytes(text.encode(), random))
    write_back(path)


@at_random
def test_workbooks_that_are_written_back(folder, random):
    path, victim = folder / "a.xlsx", random.choice(["sheet1.xml"] * 4 + ["workbook.xml", ".rels", "Types].xml"])
    with zipfile.ZipFile(BytesIO(workbook())) as whole, zipfile.ZipFile(path, "w") as harmed:
        for name in whole.namelist():
            part = whole.read(name)
            if name.endswith(victim):  # in one attribute, so that it is still XML
                start, end = random.choice([found.span() for found in re.finditer(rb' \w+="[^"]*"', part)])
                other = part[start:end].partition(b"=")[0] + random.choice([b'=""', b'="A9"', b'="0"', b'="b"'])
                part = part[:start] + random.choice([b"", other]) + part[end:]
            harmed.writestr(name, part)
    write_back(path)


@at_random
def test_query_logs(folder, desk, random):
    path = saved_rows(
        folder, [with_personal_details(a_row(random)) | EVENT | {"id": random.getrandbits(60)}, ROW], random
    )
    with or_an_error_naming(path.name):
        reader, intake = QueryReader({}, now=START), Intake()
        take_in(desk.database, desk.target, reader.read_file(path), START, intake)
        assert MARKER not in str([intake, reader.notes, reader.ignored])


@at_random
def test_replies(random):
    shape = random.choice(list(SHAPES.values()))
    if shape.stream == "none":
        usage = {"usage": {"prompt_tokens": 5, "completion_tokens": 3, "cost": 0.1}}
        calls = {"tool_calls": random.choice([CALLS, *FORMS.values()])}
        content = json.dumps(damaged(random.choice([usage, calls]) | shape.reply, random))
    else:
        lines = shape.reply.body.split("\n")
        at = random.choice([n for n, line in enumerate(lines) if "{" in line or line.startswith("data")])
        opening, data = lines[at][:6] * (shape.stream == "sse"), lines[at].removeprefix("data: ")
        data = damaged(data, random)
        lines[at] = opening + (data if isinstance(data, str) else json.dumps(data))
        content = "\n".join(lines)
    with suppress(EndpointError):
        answer = read(content.encode(errors="replace"), preset=shape.preset, stream=shape.stream)
        assert_storable(Answer, answer)
        assert Behaviour.of(answer).words >= 0


@settings(max_examples=settings().max_examples // 10)  # each PDF starts a process
@given(RANDOM)
def test_documents(folder, random):
    path = folder / random.choice(["a.md", "a.html", "a.pdf", "a.docx", "documents.jsonl"])
    if path.suffix == ".docx":
        write_word(whole := BytesIO(), "Refunds", FACT)
        with zipfile.ZipFile(whole) as old, zipfile.ZipFile(path, "w") as new:
            new.writestr("word/document.xml", damaged_bytes(old.read("word/document.xml"), random))
    elif path.suffix == ".jsonl":
        path.write_text(json.dumps(damaged({"id": 7, "title": "Refunds", "text": FACT}, random)))
    else:
        text = f"---\na: b\n---\n# A &#xD800;\n<meta charset=utf-8><h2>B</h2>\n\n|a|b|\n|-|-|\n|{FACT}|[c](d)|"
        path.write_bytes(damaged_bytes(pdf(FACT) if path.suffix == ".pdf" else text.encode(), random))
    with or_an_error_naming(path.name), PassageIndex(path) as index:
        assert_storable(list[str], [each.text for name in index.documents() for each in index.passages(name)])


SECTIONS = {
    "checks": {
        "a": {"matches": r"TKT-\d+", "max_words": 5},
        "b": {
            "json_schema": {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"a": {"$ref": "#"}}}
        },
        "c": {"json_schema": "schema.json"},
        "d": {"python": "checks.py:rule"},
    },
    "canary": {"schedule": "*/15 * * * *", "size": 5},
    "trace_url": "https://example.com/{trace_id}",
    "traffic": {"service_names": ["a"], "decline_phrases": ["sorry"], "columns": {"session": "a.b"}},
    "endpoint": {
        "url": f"https://user:{MARKER}@example.com/{{{{session_id}}}}?key={MARKER}",
        "headers": {"X-Key": MARKER},
        "preset": "ragflow",
        "body": {"chat_id": "a"},
        "usage": {"cost": "a.b"},
        "open_session": {"path": "/chats", "body": {"api_key": MARKER}, "id": "id"},
        "identity": {"provider": "entra", "scope": "a", "tenant_id": "a", "client_id": "a", "client_secret": MARKER},
    },
}
REPORT = {
    "schedule": "0 8 * * 1",
    "timezone": "UTC",
    "slack": {"webhook_url": f"https://example.com/{MARKER}"},
    "email": {
        "host": "example.com",
        "from": "a@example.com",
        "to": "b@example.com",
        "username": "a",
        "password": MARKER,
    },
}


@at_random
def test_settings_and_checks(folder, random):
    name = random.choice([*SECTIONS, "checks", "endpoint", "endpoint", "report"])
    sections = SECTIONS | {"report": REPORT}
    sections[name] = damaged(sections[name], random)
    report = sections.pop("report")
    (path := folder / "monitor.yaml").write_text(
        json.dumps({"report": report, "targets": [{"name": "a", "dataset": "a.csv", **sections}]})
    )
    with or_an_error_naming(path.name):
        for check in load_config(path).targets[0].checks.values():
            assert Check("a", check).why_unusable() != ""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    with open_rig(tmp_path_factory.mktemp("pages"), cases=12) as rig:
        rig.day += timedelta(days=95)
        asyncio.run(rig.run())
        with open_site(rig.config_file) as site:
            site.receiver = Receiver(site.monitor.database, lambda: site.monitor.config.targets, lambda: site.targets)
            client = site.client(follow_redirects=False)
            client.post("/api/targets/support/review", json={"size": 3}).raise_for_status()
            yield client, [each["key"] for each in client.get("/api/targets/support/cases").json()["cases"]]


@at_random
def test_forms_and_calls(pages, random):
    client, keys = pages
    case, question = f"/targets/support/cases/{random.choice(keys)}", f"Why {random.getrandbits(40)}?"
    form = {
        "question": question,
        "history": '[["user", "Hi"]]',
        "reference": "So.",
        "variants": "a\nb",
        "back": "/",
        "by": "a",
    }
    fields = {"reference_answer": "So.", "failure_indicators": ["a"], "should_decline": False, "by": "Ann"}
    method, path, body = random.choice(
        [
            ("POST", "/targets/support/new-case", form),
            ("POST", "/targets/support/draft/1", form | {"verdict": "answer"}),
            ("POST", case, form),
            ("POST", f"{case}/confirm", {"back": "/", "by": "a"}),
            ("POST", "/targets/support/edits/undo", {"edits": "1.2", "back": "/"}),
            ("POST", "/review/1", {"correct": "yes", "reference": "outdated", "new_reference": question, "note": "a"}),
            ("POST", "/api/targets/support/cases", fields | {"question": question, "id": question}),
            ("PATCH", f"/api{case}", fields | {"confirm": True}),
            ("POST", "/api/targets/support/traffic", [ROW | EVENT]),
            ("POST", "/api/public/scores", [{"traceId": "a" * 32, "name": "thumbs", "value": 1}]),
            ("POST", "/v1/traces", request(rag_trace())),
        ]
    )
    body = damaged(body, random)
    if path.startswith(("/api", "/v1")) or not isinstance(body, dict):
        content, kind = json.dumps(body), "application/json"
    else:
        content, kind = urlencode(body, errors="surrogatepass"), "application/x-www-form-urlencoded"
    assert client.request(method, path, content=content, headers=HTML | {"Content-Type": kind}).status_code < 500
    shown = random.choice(
        [
            case,
            "/targets/support/edits",
            "/targets/support/cases",
            "/review/1",
            "/api/targets/support/eval-set",
            "/api/targets/support/edits",
        ]
    )
    assert client.get(shown, headers=HTML).status_code < 500
