"""The Dockerfile, built by buildah on a local Debian base and run in a chroot."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.http import free_port, wait_for
from tests.support.programs import TOOLS, answers, missing, program, server_process

pytestmark = pytest.mark.verify

ROOT = Path(__file__).parents[2]
CACHE = TOOLS / "image"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
SMALL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SMALL_ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-small"


def base_archive():
    if not (archive := CACHE / "base.tar").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        options = ["--variant=apt", "--include=python3,python3-venv,ca-certificates", "bookworm"]
        subprocess.run([program("mmdebstrap"), *options, CACHE / "partial.tar"], check=True)
        (CACHE / "partial.tar").rename(archive)
    return archive


def wheels():
    """All that the Dockerfile installs, for the base's Python."""
    folder, project = CACHE / "wheels", tomllib.loads((ROOT / "pyproject.toml").read_text())
    download = [sys.executable, "-m", "pip", "download", "-q", "-d", folder, "-f", folder, "-c", "constraints.txt"]
    download += ["--python-version=3.11", "--only-binary=:all:"]
    torch = f"torch=={version('torch').partition('+')[0]}+cpu"
    if subprocess.run([*download, "--no-deps", torch], cwd=ROOT, check=False).returncode:
        index = os.environ.get("TORCH_INDEX", "https://download.pytorch.org/whl/cpu")
        subprocess.run([*download, "--no-deps", "--index-url", index, torch], cwd=ROOT, check=True)
    wanted = [torch, *project["project"]["dependencies"], *project["build-system"]["requires"]]
    wanted += [
        each for name in ("aws", "entra", "google") for each in project["project"]["optional-dependencies"][name]
    ]
    subprocess.run([*download, *wanted], cwd=ROOT, check=True)
    return folder


class Builder:
    def __init__(self, folder):
        self.folder = folder
        # In a mount namespace of its own, so that it leaves no mounts behind.
        self.command = [program("unshare"), "--mount", "env", "BUILDAH_ISOLATION=chroot", program("buildah")]
        self.command += ["--root", folder / "images", "--runroot", folder / "run", "--storage-driver", "overlay"]

    def __call__(self, *arguments):
        result = subprocess.run([*self.command, *arguments], capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout.strip()

    def build(self, tag, *options):
        mounts = {CACHE / "wheels": "/wheels", self.folder / "pip.conf": "/etc/pip.conf", CERTIFICATES: CERTIFICATES}
        self(
            *("build", "--pull-never", "--layers", "--format=docker", "--build-arg=BASE=localhost/base:test"),
            *(f"--volume={source}:{path}:ro" for source, path in mounts.items()),
            *(*options, "-f", self.folder / "source/deploy/Dockerfile", "-t", tag, self.folder / "source"),
        )
        return json.loads(self("inspect", "--type=image", tag))["Docker"]["config"]

    def run(self, tag, *mounts):
        """The start of a command that runs in a new container."""
        container = self("from", "--pull-never", tag)
        return ["run", "--cap-drop=ALL", *(f"--volume={mount}" for mount in mounts), container, "--"]


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    if os.geteuid():
        missing("building an image in a chroot needs root")
    builder = Builder(tmp_path_factory.mktemp("image"))
    wheels()
    (builder.folder / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\ncompile = false\n")
    source = shutil.copytree(ROOT, builder.folder / "source", ignore=shutil.ignore_patterns(".venv", ".git", "*_cache"))
    small = {"model": SMALL_ENTAILMENT_MODEL, "multilingual_model": None, "embedding_model": SMALL_EMBEDDER}
    small["relevance_model"] = "cross-encoder/ms-marco-MiniLM-L-6-v2"
    (source / "deploy/models.yaml").write_text(json.dumps({"sas": {"model": SMALL_EMBEDDER}, "local_judge": small}))
    base = builder("from", "scratch")
    builder("add", "-q", base, base_archive(), "/")
    builder("config", "--env", "PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", base)
    builder("commit", "-q", "--rm", base, "localhost/base:test")
    yield builder
    shutil.rmtree(builder.folder)


@pytest.fixture(scope="module")
def image(buildah):
    return buildah.build("localhost/monitor:test")


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    os.chown(tmp_path / "data", 10001, 10001)
    return tmp_path / "data"


def test_the_image_runs_as_a_user_who_cannot_change_the_program_and_has_the_cpu_build_of_torch(buildah, image):
    script = "id -u; find /opt -writable -not -type l; python -c 'import torch; print(torch.__version__)'"

    user, torch = buildah(*buildah.run("localhost/monitor:test"), "sh", "-c", script).split()

    assert (user, image["User"]) == ("10001", "10001:10001")
    assert torch.endswith("+cpu")


def test_the_image_checks_the_sample_service_as_compose_sets_it_up_and_serves_metrics(buildah, image, data):
    demo_port, port = free_port(), free_port()
    config = yaml.safe_load((ROOT / "deploy/compose/monitor.yaml").read_text())
    config["server"] |= {"host": "127.0.0.1", "port": port, "token": "test-token"}
    config["targets"][0]["endpoint"]["url"] = f"http://127.0.0.1:{demo_port}/ask"
    (data / "monitor.yaml").write_text(json.dumps(config))
    demo, monitor = (
        [*buildah.command, *buildah.run("localhost/monitor:test", f"{data}:/data"), *image["Entrypoint"], *arguments]
        for arguments in (["demo-service", "--port", demo_port], image["Cmd"])
    )

    def scrape_with_scores():
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        return "rag_monitor_score{" in text and text

    with (
        server_process(demo, ready=answers(f"http://127.0.0.1:{demo_port}/healthz"), seconds=180),
        server_process(monitor, ready=answers(f"http://127.0.0.1:{port}/readyz"), seconds=180) as process,
    ):
        assert 'rag_monitor_coverage_ratio{rag_target="demo"} 1.0' in wait_for(scrape_with_scores, seconds=180)
        assert all(json.loads(line)["level"] == "info" for line in process.output().splitlines())
    assert (data / "monitor.db").exists()


def test_the_offline_image_scores_with_its_own_models_and_no_network(buildah, image, data):
    hub = (f"--build-arg={name}" for name in ("HF_ENDPOINT", "HF_HUB_DISABLE_XET") if name in os.environ)
    buildah.build("localhost/monitor:offline", "--target=offline", *hub)
    shutil.copy(buildah.folder / "source/deploy/models.yaml", data / "models.yaml")
    row = {"question": "Where is the shop?", "reference_answer": "In Oslo.", "generated_answer": "It is in Oslo."}
    (data / "answers.jsonl").write_text(json.dumps(row))
    score = "rag-monitor score answers.jsonl --config models.yaml --metrics sas,correctness --json"
    command = [*buildah.command, *buildah.run("localhost/monitor:offline", f"{data}:/data"), *score.split()]

    result = subprocess.run([program("unshare"), "--net", *command], capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stderr
    metrics = json.loads(result.stdout)["runs"][0]["metrics"]
    assert metrics["sas"]["value"] > 0.7
    assert metrics["correctness"]["scored"] == 1
