"""The protocol, files and probes, through the installed command."""

import gzip
import json
import sqlite3
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from monitor.config.load import load_config
from monitor.traces.files import holds_traces, spans_in_file
from monitor.traces.otlp import MAX_REQUEST_BYTES
from tests.support.http import wait_for
from tests.support.rig import open_rig
from tests.traces.spans import ANSWER, PASSAGES, QUESTION, as_json, as_protobuf, rag_trace, request, trace_id

TOKEN = "a-token-for-traces-0123456789"
PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json; charset=utf-8"}
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Of a daemon that has only traces to watch."""
    with open_rig(tmp_path_factory.mktemp("traces")) as rig:
        rig.config["targets"] = [
            {"name": "support", "metrics": ["faithfulness"], "traffic": {"watch_coverage": False}},
            {"name": "quiet", "traffic": {}},
        ]
        rig.config["server"]["token"] = TOKEN
        rig.save()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with rig.serve(), httpx.Client(base_url=rig.url, headers=headers, trust_env=False, timeout=60) as opened:
            yield opened


def test_each_encoding_and_address_gives_a_record_and_the_page_says_what_gave_none(client):
    basic = httpx.BasicAuth("any", TOKEN)
    replies = [
        client.post("/v1/traces", content=as_protobuf(rag_trace(1)), headers=PROTOBUF),
        client.post("/v1/traces", content=gzip.compress(as_json(rag_trace(2))), headers=JSON | GZIP),
        client.post(
            "/v1/traces", content=zlib.compress(as_json(rag_trace(3))), headers=JSON | {"Content-Encoding": "deflate"}
        ),
        client.post("/api/public/otel/v1/traces", content=as_protobuf(rag_trace(4)), headers=PROTOBUF, auth=basic),
        client.post(
            "/api/public/scores", json=[{"traceId": trace_id(4), "name": "user-feedback", "value": 0}], auth=basic
        ),
        client.post("/v1/traces", content=as_json(rag_trace(5), "billing"), headers=JSON),
    ]
    assert [each.status_code for each in replies] == [200] * 6
    assert (replies[0].content, replies[0].headers["content-type"]) == (b"", PROTOBUF["Content-Type"])
    assert replies[1].json() == {}

    def records():
        found = client.get("/api/targets/support/traffic/records").json()["records"]
        return len(found) == 4 and any(each["feedback"] for each in found) and found

    for record in wait_for(records):
        assert (record["question"], record["answer"], record["contexts"]) == (QUESTION, ANSWER, PASSAGES)
        assert record["feedback"] == ("down" if record["trace_id"] == trace_id(4) else None)
    assert "unknown service name: &#39;billing&#39;" in client.get("/targets/quiet").text
    assert client.get("/api/targets/support/traffic").json()["traces"]["outcomes"] == {"recorded": 4}
    assert client.get("/api/targets/support").json()["state"] == "ok"


def test_spans_that_are_not_taken_are_reported_and_the_rest_kept(client):
    no_id = rag_trace("0" * 32)[:1]
    reply = client.post("/v1/traces", content=as_protobuf(no_id + rag_trace(), "billing"), headers=PROTOBUF)
    partial = ExportTraceServiceResponse.FromString(reply.content).partial_success
    assert (reply.status_code, partial.rejected_spans) == (200, 4)
    assert "1 span had no valid trace id" in partial.error_message
    assert "service_names: 'billing'" in partial.error_message


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        (b"", PROTOBUF, 200, ""),
        (b"{}", JSON, 200, ""),
        (b'{"resourceSpans": [{"newField": 1}]}', JSON, 200, ""),
        (b"not protobuf", PROTOBUF, 400, "not an ExportTraceServiceRequest"),
        (b'{"resourceSpans": [', JSON, 400, "not JSON (line 1"),
        (b"[" * 100_000, JSON, 400, "not JSON"),
        (b'{"resourceSpans": 1}', JSON, 400, "not in the shape"),
        (gzip.compress(b"{}")[:-5], JSON | GZIP, 400, "not whole gzip"),
        (lambda: gzip.compress(bytes(MAX_REQUEST_BYTES + 1), 1), PROTOBUF | GZIP, 413, "64 MiB"),
        (lambda: bytes(MAX_REQUEST_BYTES + 1), PROTOBUF, 413, "64 MiB"),
        (b"{}", {"Content-Type": "application/grpc"}, 415, "Collector"),
        (b"", PROTOBUF | {"Authorization": "Bearer wrong"}, 401, "token"),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_it_answers_as_the_protocol_says(client, body, headers, status, message):
    reply = client.post("/v1/traces", content=body() if callable(body) else body, headers=headers)
    is_protobuf = "protobuf" in headers["Content-Type"]
    assert reply.status_code == status
    assert message in (Status.FromString(reply.content).message if is_protobuf else reply.json().get("message", ""))


def test_basic_authentication_opens_nothing_else(client):
    assert client.get("/api/targets", auth=("any", TOKEN)).status_code == 401
    assert client.post("/api/public/scores", json=[], auth=(TOKEN, "wrong")).status_code == 401


def test_a_sender_is_told_to_come_back_while_too_much_waits(client):
    reading, may_end = threading.Event(), threading.Event()

    def slow_body():
        yield b" " * 2**24  # more than the sockets hold, so the daemon has begun to read it
        reading.set()
        may_end.wait(60)
        yield b" " * 2**24

    with ThreadPoolExecutor() as thread:
        slow = thread.submit(
            client.post, "/v1/traces", content=slow_body(), headers=JSON | {"Content-Length": str(2**25)}
        )
        assert reading.wait(60)
        refused, scrape = client.post("/v1/traces", content=b"{}", headers=JSON), client.get("/metrics")
        may_end.set()
        assert slow.result().status_code == 200
    assert (refused.status_code, refused.headers["Retry-After"], scrape.status_code) == (503, "1", 200)
    assert client.post("/v1/traces", content=b"{}", headers=JSON).status_code == 200


def test_a_database_outage_is_a_status_that_senders_retry(rig):
    with rig.serve("--no-schedule"), closing(sqlite3.connect(rig.folder / "monitor.db", timeout=30)) as database:
        database.execute("ALTER TABLE trace_steps RENAME TO away")
        reply = httpx.post(f"{rig.url}/v1/traces", content=as_json(rag_trace()), headers=JSON, trust_env=False)
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")


def framed(body):
    return len(body).to_bytes(4) + body


def test_each_kind_of_otlp_file_is_known_and_read(tmp_path):
    first, second = rag_trace(1), rag_trace(2)
    files = {
        "lines.jsonl": as_json(first[:1]) + b"\n\n" + as_json(first[1:]) + b"\n",
        "pretty.json": b"\xef\xbb\xbf" + json.dumps(request(rag_trace(3)), indent=2).encode(),
        "request.pb": as_protobuf(rag_trace(4)),
        "collector.gz": gzip.compress(framed(as_protobuf(second[:2])) + framed(as_protobuf(second[2:] + first))),
    }
    for name, content in files.items():
        (path := tmp_path / name).write_bytes(content)
        assert holds_traces(path)
        assert len(list(spans_in_file(path))) == (6 if name == "collector.gz" else 3)
    for log in "\n\n\nquestion,answer\n", '{"question": "What are resourceSpans?"}':
        (path := tmp_path / "log").write_text(log)
        assert not holds_traces(path)


def test_traffic_import_keeps_what_came_before_a_fault_and_says_what_gave_no_record(rig):
    (file := rig.folder / "traces.jsonl").write_bytes(as_json(rag_trace(1)) + b"\n" + as_json(rag_trace(2))[:-9])
    error = " ".join(rig.command("traffic", "import", file.name, expect=2).stderr.split())
    assert "traces.jsonl, request 2: it is not JSON" in error

    file.write_bytes(as_json(rag_trace(1) + rag_trace(2)) + b"\n" + as_json(rag_trace(3), "billing"))
    result = rig.json("traffic", "import", file.name)
    assert (result["added"], result["duplicates"], result["rejected_spans"]) == (1, 1, 3)
    assert "service_names: 'billing'" in result["notes"][0]


def test_commands_check_the_traffic_of_a_target_that_has_nothing_else_and_pass_over_the_rest(rig):
    rig.config["targets"].append({"name": "chat", "metrics": ["faithfulness"], "traffic": {"watch_coverage": False}})
    rig.save()
    (rig.folder / "traces.json").write_bytes(as_json(rag_trace(), "chat"))
    rig.command("traffic", "import", "traces.json", "--target", "chat")
    assert [each["target"] for each in rig.json("run")["runs"]] == ["support"]
    (score,) = rig.json("traffic", "report", "--target", "chat")["scores"]
    assert (score["metric"], score["scored"]) == ("faithfulness", 1)
    assert "Only the traffic of chat is watched" in rig.command("gate", "--target", "chat", expect=2).stderr
    assert [each.name for each in load_config(rig.config_file).select_probed(None)] == ["support"]
