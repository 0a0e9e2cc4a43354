import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.command import COMMAND
from tests.support.judge import error
from tests.support.programs import program

EXAMPLES = Path(__file__).parents[2] / "deploy" / "gate"


@pytest.mark.verify
def test_the_workflow_passes_actionlint():
    command = [program("actionlint"), EXAMPLES / "github-actions.yml"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert (result.returncode, result.stdout) == (0, "")


def test_the_workflow_holds_a_pull_request_against_main_unless_it_is_labelled(rig):
    steps = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["gate"]["steps"]
    script = next(step["run"] for step in steps if step.get("name") == "Gate")
    script = script.replace("http://localhost:8000/ask", rig.endpoint.url)

    def status(event, allowed="false", restricted="false"):
        path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "GITHUB_EVENT_NAME": event, "ALLOWED": allowed, "TITLE": "Retire lockers"}
        return subprocess.run(
            ["bash", "-ec", script], cwd=rig.folder, env=env | {"RESTRICTED": restricted}, check=False
        ).returncode

    assert status("push") == 0
    (rig.folder / "gate.json").rename(rig.folder / "baseline.json")
    rig.lose_documents(6)
    assert (status("pull_request"), status("pull_request", allowed="true")) == (1, 0)

    rig.judge.fault = lambda call: error(401)  # a fork has no key
    assert status("pull_request", restricted="true") == 1
    rig.mend()
    assert status("pull_request", restricted="true") == 0


def test_the_analysis_job_fails_on_a_poor_preview(rig):
    (metric,) = yaml.safe_load((EXAMPLES / "argo-rollouts.yaml").read_text())["spec"]["metrics"]
    (container,) = metric["provider"]["job"]["spec"]["template"]["spec"]["containers"]
    line = " ".join(container["args"]).replace("/config/", "")
    line = line.replace("{{args.target}}", "support").replace("{{args.url}}", rig.endpoint.url)
    rig.configure(floors={"correctness": 0.9})
    rig.lose_documents(10)

    assert "under its floor" in rig.command(*line.split(), expect=1).stderr
