"""The Compose file. No container is started: each service's files are given to the program that would read them."""

import json
import os
import shutil
import subprocess
from pathlib import PurePosixPath

import pytest
import yaml

from monitor.config.load import load_config
from tests.deploy.chart import ROOT
from tests.support.programs import program

FOLDER = ROOT / "deploy/compose"
SERVICES = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"]


def seen_by(service, path):
    """The repository's file that a service finds at this path."""
    mounts = (volume.split(":")[:2] for volume in SERVICES[service]["volumes"])
    inside = PurePosixPath(path)
    (found,) = (FOLDER / source / inside.relative_to(point) for source, point in mounts if inside.is_relative_to(point))
    return found.resolve(strict=True)


def test_the_product_accepts_the_monitors_configuration(monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKEN", "test-token")

    config = load_config(seen_by("monitor", SERVICES["monitor"]["environment"]["RAG_MONITOR_CONFIG"]))

    assert [target.name for target in config.targets] == ["demo"]
    assert config.server.token


def test_prometheus_accepts_its_configuration_and_the_repositorys_rules(tmp_path):
    for name in "prometheus.yml", "rules.yml":
        shutil.copy(seen_by("prometheus", f"/etc/prometheus/{name}"), tmp_path)

    checked = subprocess.check_output([program("promtool"), "check", "config", tmp_path / "prometheus.yml"], text=True)

    assert "6 rules found" in checked
    assert seen_by("prometheus", "/etc/prometheus/rules.yml") == ROOT / "deploy/prometheus/rules.yml"


def test_grafana_is_given_the_repositorys_dashboards():
    provider = yaml.safe_load(seen_by("grafana", "/etc/grafana/provisioning/dashboards/rag-monitor.yml").read_text())
    home = SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]

    assert seen_by("grafana", provider["providers"][0]["options"]["path"]) == ROOT / "grafana/dashboards"
    assert seen_by("grafana", home).name == "fleet.json"


@pytest.mark.verify
def test_compose_accepts_the_file_and_opens_ports_to_this_machine_only():
    command = [program("docker-compose"), "-f", FOLDER / "compose.yaml", "config", "--format=json"]

    services = json.loads(subprocess.check_output(command, env=os.environ | {"RAG_MONITOR_TOKEN": "x"}))["services"]

    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
    assert services["monitor"]["build"]["context"] == str(ROOT)
