import re
import subprocess
import sys
from pathlib import Path

from fastapi.routing import iter_route_contexts
from starlette.routing import compile_path


def test_the_benchmark_times_every_route(client):
    command = [sys.executable, "-m", "benchmarks.pages", "--days=31", "--cases=300", "--sample=20", "--quick"]
    printed = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    timed = re.findall(r"([A-Z]+) (/[^?#\s]*)", printed)

    routes = [(verb, each.path) for each in iter_route_contexts(client.app.routes) for verb in each.methods - {"HEAD"}]
    assert len(routes) >= 50
    assert not [
        (verb, route)
        for verb, route in routes
        if not any(verb == method and compile_path(route)[0].match(path) for method, path in timed)
    ]
