"""A marker is planted in every secret, servers echo it back, and it must turn up nowhere."""

import re
from datetime import timedelta

import httpx

from tests.support.http import Response, free_port, wait_for
from tests.support.judge import error
from tests.support.rig import right

MARKER = "MARKER7f3a9c"
DEBUG = {"RAG_MONITOR_LOG_LEVEL": "debug"}


def plant(rig, mailpit):
    def with_login(url):
        return url.replace("//", f"//user:{MARKER}login@") + f"/path?key={MARKER}query"

    hook = f"{rig.webhook.url}/{MARKER}hook"
    rig.target["endpoint"] |= {"url": with_login(rig.endpoint.url), "headers": {"X-Key": f"{MARKER}header"}}
    rig.config["judge"] |= {"api_key": f"{MARKER}judge", "headers": {"X-Gateway": f"{MARKER}gateway"}}
    rig.config["server"]["token"] = f"{MARKER}token-long-enough"
    rig.config["sas"] = {"token": f"{MARKER}hub"}
    rig.config["alerts"] = {
        "slack": {"webhook_url": hook},
        "teams": {"webhook_url": f"http://127.0.0.1:{free_port()}/?sig={MARKER}"},
        "pagerduty": {"routing_key": f"{MARKER}routing", "url": rig.webhook.url},
        "alertmanager": {"url": with_login(rig.webhook.url)},
        "webhook": {"url": hook, "headers": {"Authorization": f"Bearer {MARKER}"}},
        "email": mailpit.settings | {"password": f"{MARKER}mail"},
        "heartbeat_url": hook,
    }
    rig.save()


def test_no_secret_reaches_a_log_an_error_a_page_an_export_or_a_table(rig, mailpit):
    def echo(request):
        return Response({"error": f"{request.path} {dict(request.headers)}"}, 403)

    plant(rig, mailpit)
    rig.webhook.respond, answering, seen = echo, rig.endpoint.respond, []

    def record(*arguments, expect=0):
        result = rig.command(*arguments, env=DEBUG, expect=expect)
        seen.append(result.stdout + result.stderr)

    record("run", "--as-of", rig.day + timedelta(days=98))
    rig.reply = lambda number: right(number) | {"answer": "Something new."}
    rig.judge.fault = lambda call: error(401, f"Bad key in {dict(call.request.headers)}")
    record("run", expect=3)
    rig.endpoint.respond = lambda request: echo(request) if "1" in request.json["question"] else answering(request)
    record("run", "--json", expect=3)
    record("check", "--send-test-alert", expect=3)
    record("gate", "--min-pass-rate", "0.5", "--junit", "gate.xml", "--markdown", "gate.md", expect=3)
    for arguments in ["status"], ["show", "3", "--all"], ["show", "2", "--html", "run.html"], ["export"]:
        record(*arguments)

    headers = {"Authorization": f"Bearer {rig.config['server']['token']}"}
    with rig.serve("--no-schedule", env=DEBUG) as daemon, httpx.Client(base_url=rig.url, headers=headers) as client:
        waiting, visited = {"/", "/metrics", "/api/targets", "/api/incidents", "/api/runs/3/cases"}, set()
        while waiting and len(visited) < 60:
            visited.add(path := min(waiting, key=len))
            seen.append(client.get(path, follow_redirects=True).raise_for_status().text)
            waiting = (waiting | set(re.findall(r'href="(/[^"#?]*)"', seen[-1]))) - visited
        seen.append(wait_for(lambda: "did not accept" in daemon.output() and daemon.output()))

    files = [path for path in rig.folder.iterdir() if path.is_file() and path != rig.config_file]
    seen += [path.read_bytes().decode(errors="replace") for path in files]
    seen += [request.body.decode().replace(f"{MARKER}routing", "") for request in rig.webhook.requests]
    assert any("/incidents/" in path for path in visited)
    assert [text[max(at - 200, 0) : at + 50] for text in seen if (at := text.find(MARKER)) >= 0] == []
