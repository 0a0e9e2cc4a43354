"""Every configuration, command line and link in the docs is checked against the product."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
import trustme
import typer
import yaml

from monitor.cli.lazy import LazyCommand
from monitor.cli.main import app
from monitor.config.load import editor_schema, load_config
from monitor.config.settings import Config
from monitor.config.targets import TargetSettings
from monitor.domain.alert_kinds import Kind
from monitor.reports.prometheus import SERIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = ((page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)) for page in PAGES)
    return [pytest.param(text, id=f"{page.stem}-{n}") for page, texts in found for n, text in enumerate(texts)]


def command_lines():
    for page in PAGES:
        text = page.read_text().replace("\\\n", " ")
        fenced = "\n".join(re.findall(r"^```(?:sh|bash|console)\n(.*?)^```", text, re.M | re.S))
        whole = re.findall(r"(?:^|[ /])rag-monitor ([a-z].*)", fenced, re.M)
        lines = dict.fromkeys(whole + re.findall(r"`rag-monitor ([a-z][^`]*)`", text))
        ours = (line for line in lines if not line.startswith("deploy/"))
        yield from (pytest.param(line, line in whole, id=f"{page.stem}: {line[:50]}") for line in ours)


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_configuration_in_the_docs_loads_and_fits_the_schema(text, tmp_path, monkeypatch):
    written = yaml.safe_load(text)
    if re.match(r"# \S+\.ya?ml", text) and not text.startswith("# monitor.yaml"):
        assert written, "another kind of file, which need only be YAML"
        return
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "https://example.com/value")
    trustme.CA().cert_pem.write_to_path(tmp_path / "some.pem")
    (tmp_path / "secret").write_text("value")
    text = re.sub(r"\$\{file:[^}]+\}", "${file:secret}", re.sub(r"[\w/.-]+\.(pem|crt|key)\b", "some.pem", text))
    if "targets" not in written:
        text += "targets: [{name: support, dataset: cases.csv, endpoint: {url: 'https://example.com'}}]\n"
    (tmp_path / "monitor.yaml").write_text(text)

    assert load_config(tmp_path / "monitor.yaml").targets
    jsonschema.validate(written, editor_schema())


@pytest.mark.parametrize("text", blocks("json"))
def test_json_in_the_docs_is_json(text):
    assert json.loads(text)


@pytest.mark.parametrize(("line", "is_whole"), list(command_lines()))
def test_a_command_line_in_the_docs_names_a_real_command_and_options(line, is_whole):
    command, words = typer.main.get_command(app), shlex.split(re.split(r" [|>&] ", line)[0], comments=True)
    while hasattr(command, "commands") and words:
        command = command.commands[words.pop(0)]
    if isinstance(command, LazyCommand):
        command = command.callback()
    known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known
    if is_whole:
        command.make_context("rag-monitor", words)  # raises for a missing argument or a bad value


# tests/api/test_documented.py runs those of python.md, which build on each other.
@pytest.mark.parametrize("text", [each for each in blocks("python") if not each.id.startswith("python-")])
def test_python_in_the_docs_runs(text):
    exec(text, names := {})
    assert names.keys() - {"__builtins__"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_make_targets_benchmarks_and_their_options_exist(page):
    text = page.read_text()
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)(?=`| +#|$)", text, re.M)) <= set(targets)
    for module, options in re.findall(r"python -m (benchmarks\.\w+)([^`#\n]*)", text):
        path = ROOT / module.replace(".", "/")
        source = (path / "__main__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
        assert [name for name in re.findall(r"--[\w-]+", options) if f'"{name}"' not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("README.md", [f"docs/{page.name}" for page in PAGES[2:]]),
        ("docs/commands.md", [f"`{name}" for name in typer.main.get_command(app).commands]),
        ("docs/configuration.md", [f"`{key}`" for key in (*Config.model_fields, *TargetSettings.model_fields)]),
        ("docs/runbook.md", [f"## {kind}" for kind in Kind]),
        ("docs/runbook.md", re.findall(r"alert: (\w+)", (ROOT / "deploy/prometheus/rules.yml").read_text())),
        ("docs/prometheus.md", [f"`{name}`" for name in SERIES]),
    ],
)
def test_nothing_is_left_out(page, names):
    text = (ROOT / page).read_text()
    assert [name for name in names if name not in text] == []
