"""pyproject.toml declares what monitor/ imports and nothing else, with lower bounds that work."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import distribution, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
DECLARED = [
    Requirement(line) for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
]
LOWER_BOUNDS = {each.name: bound.version for each in DECLARED for bound in each.specifier if bound.operator == ">="}

TEST_TOOLS = ["hypothesis", "openpyxl", "psutil", "pytest", "pytest-asyncio", "time-machine", "trustme"]
# Between them, these put every dependency to work.
TESTS = [
    "tests/channels/test_mail.py",
    "tests/cli/test_help.py",
    "tests/cli/test_run.py",
    "tests/config/test_schedule.py",
    "tests/daemon/test_serving.py",
    "tests/datasets/test_formats.py",
    "tests/detection/test_floors.py",
    "tests/endpoints/test_credentials.py",
    "tests/endpoints/test_presets.py",
    "tests/scorers/llm/test_client.py",
    "tests/scorers/local/test_judge.py::test_the_reason_names_the_wrong_figure",
    "tests/scorers/local/test_text.py",
    "tests/store/test_store.py",
    "tests/web/test_access.py",
    "tests/web/test_pages.py",
]


def test_what_is_declared_is_what_is_imported():
    check = subprocess.run([sys.executable, "-m", "deptry", "monitor"], cwd=ROOT, capture_output=True, text=True)

    assert check.returncode == 0, check.stderr


def test_every_dependency_has_a_lower_bound():
    assert LOWER_BOUNDS.keys() == {each.name for each in DECLARED}


@pytest.mark.verify
def test_the_lowest_declared_versions_work(tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    # It borrows the torch that we run on, or uv would fetch gigabytes of CUDA. uv sees only a copy of the metadata.
    torch, packages = distribution("torch"), Path(sysconfig.get_path("purelib", "venv", {"base": str(venv)}))
    metadata = f"torch-{torch.version}.dist-info"
    shutil.copytree(torch.locate_file(metadata), packages / metadata)
    tools = [f"{name}=={version(name)}" for name in TEST_TOOLS]
    # Exact, so that a bound which another package would override is an error, and not left untested.
    lowest = [f"{name}=={torch.version if name == 'torch' else bound}" for name, bound in LOWER_BOUNDS.items()]
    # Without --python, uv would install into the environment that runs these tests.
    install = [find_uv_bin(), "pip", "install", "--python", venv / "bin/python"]
    subprocess.run([*install, "--editable", ".", *lowest, *tools], cwd=ROOT, check=True)
    for name in {file.parts[0] for file in torch.files} - {"..", metadata}:
        (packages / name).symlink_to(torch.locate_file(name))

    subprocess.run([venv / "bin/pytest", "-q", "-p", "no:cacheprovider", *TESTS], cwd=ROOT, check=True)
