"""The Prometheus rules."""

import re
import subprocess

from monitor.reports.prometheus import SERIES
from tests.deploy.chart import ROOT
from tests.support.programs import program

FOLDER = ROOT / "deploy/prometheus"


def test_the_rules_pass_their_unit_tests():
    command = [program("promtool"), "test", "rules", FOLDER / "rules_test.yml"]

    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_read_only_series_that_the_exporter_gives():
    assert set(re.findall(r"rag_monitor_(\w+)", (FOLDER / "rules.yml").read_text())) <= SERIES.keys()
