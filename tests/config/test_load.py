import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.config.load import editor_schema, load_config, load_target
from monitor.domain.errors import InputError

TARGET = "targets:\n- name: support\n  dataset: cases.csv\n  endpoint:\n    url: http://127.0.0.1/ask\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "monitor.yaml").write_bytes(text.encode())
        return load_config(tmp_path / "monitor.yaml")

    return write_and_load


def test_three_keys_are_enough_and_paths_start_at_the_file(load, tmp_path):
    config = load("\ufeff" + TARGET.replace("\n", "\r\n") + "alerts:\n")
    (target,) = config.targets
    assert (target.dataset, target.sample_size, config.judge) == (tmp_path / "cases.csv", 100, None)
    config.open_database().close()
    assert (tmp_path / "monitor.db").exists()


def test_variables_and_mounted_files_are_filled_in_as_text(load, tmp_path, monkeypatch):
    monkeypatch.setenv("AWKWARD", "a: {b} #c ${D}")
    (tmp_path / "token").write_text("s3cret\n")
    fields = ['q: "{{question}}"', "a: ${AWKWARD}", "b: $${KEPT}", "k: 3", "s: false", "z: 007"]
    body = "    body:\n" + "".join(f"      {field}\n" for field in fields)

    config = load(TARGET + body + "server:\n  token: ${file:token}\n  port: ${UNSET_PORT:-9000}\n")

    expected = {"q": "{{question}}", "a": "a: {b} #c ${D}", "b": "${KEPT}", "k": 3, "s": False, "z": "007"}
    assert config.targets[0].endpoint.body == expected
    assert (config.server.token.get_secret_value(), config.server.port) == ("s3cret", 9000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TARGET + "  sample_sise: 5", "targets[0].sample_sise: unknown setting; did you mean sample_size? (line 6)"),
        (TARGET + "sample_size: 5", "sample_size: unknown setting here; check its indentation"),
        (TARGET + "judge: {model: '${NO_SUCH_NAME}'}", "judge.model: the environment variable NO_SUCH_NAME is not set"),
        (TARGET + "database: ${file:absent}", "absent cannot be read"),
        (TARGET + "  metrics: [corectness]", "metrics: entry 1 is not a metric; did you mean correctness?"),
        (TARGET + "  metrics: [sas]\n  floors: {mrr: 0.5}", "mrr has a floor but is not in `metrics`"),
        (TARGET + "  floors: {mrr: 85}", "targets[0].floors.mrr"),
        (TARGET + "  schedule: 0 0 30 2 *", "targets[0].schedule"),
        (TARGET + "  timezone: Mars/Olympus", "targets[0].timezone"),
        (TARGET + "  name: again", "given twice"),
        (TARGET + TARGET.removeprefix("targets:\n"), "targets[1].name: an earlier target has the same name"),
        (TARGET + "server: {token: ''}", "server.token"),
        (
            TARGET + "alerts: {slack: {webhook_url: 'http://127.0.0.1/x', targets: [suport]}}",
            "slack.targets: entry 1 is not the name",
        ),
        ("targets: [{name: a, endpoint: {url: 'http://127.0.0.1'}}]", "targets[0].dataset: this setting is required"),
        ("targets:\n\t- a", "line 2"),
        ("", "expected one YAML mapping"),
        ("a: " + "[" * 10_000, "nest"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=r"monitor\.yaml") as raised:
        load(text)
    assert message in str(raised.value)


SECRET = "hunter2xyzzy"
EVERYTHING = """
database: sqlite:///monitor.db
server: {port: 9464, token: t}
judge: {model: m, api_key: k, headers: {X-A: b}, custom_metrics: {cites: It cites.}, rubrics: {correctness: c}}
pass_marks: {correctness: 0.5}
targets:
  - name: support
    dataset: cases.csv
    columns: {question: q}
    schedule: 0 6 * * *
    timezone: UTC
    metrics: [correctness, mrr]
    floors: {mrr: 0.5}
    endpoint:
      url: http://127.0.0.1/ask
      preset: dify
      headers: {X-Key: k}
      body: {q: "{{question}}"}
      answer: join('', a)
      remove: a
alerts:
  severities: {judge_drift: info}
  slack: {webhook_url: "http://127.0.0.1/x", targets: [support], kinds: [judge_drift], ca_file: cases.csv}
  email:
    - {host: h, from: a@b.c, to: [a@b.c], username: u, password: p}
"""


@pytest.mark.parametrize("typo", ["S", "*S", "api_key:S", "S: 1", "{S: 1, S: 2}", "~S", "'{{S}}'", "S(a)", "x S:S"])
def test_no_error_quotes_a_secret_wherever_a_typo_puts_it(load, tmp_path, typo):
    (tmp_path / "cases.csv").write_text("q\nWhy?\n")
    assert load(EVERYTHING).targets
    errors = []
    for word in re.finditer(r"[\w./@-]+", EVERYTHING):
        try:
            config = load(EVERYTHING[: word.start()] + typo.replace("S", SECRET) + EVERYTHING[word.end() :])
            if not config.targets[0].dataset.exists():
                load_target(config, config.targets[0])
        except InputError as error:
            errors.append(str(error))
    assert len(errors) > 50
    assert [error for error in errors if SECRET in error] == []


def test_a_key_that_cannot_be_shown_is_found_by_its_line(load):
    with pytest.raises(InputError, match=r"judge.<key>: unknown setting; put a space after the colon \(line 6\)"):
        load(TARGET + f"judge: {{model: m, api_key:{SECRET}}}")


def test_a_floor_on_any_depth_adds_that_metric(load):
    config = load(TARGET + "  floors: {recall@20: 0.8}")
    assert "recall@20" in config.metrics_of(config.targets[0])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=4 * settings().max_examples)
@given(st.integers(0, len(TARGET)), st.text(":-[]{}&*!|>'\"%@`#$\n ax1", max_size=8))
def test_a_mangled_file_loads_or_is_refused_by_name(load, position, noise):
    try:
        assert len(load(TARGET[:position] + noise + TARGET[position:]).targets) <= 1
    except InputError as error:
        assert "monitor.yaml" in str(error)


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "docs/monitor.schema.json"
    assert json.loads(published.read_text()) == editor_schema(), f"run: rag-monitor schema > {published}"


def test_a_target_with_only_a_name_watches_its_traffic_but_half_a_probed_one_is_refused(tmp_path):
    (file := tmp_path / "monitor.yaml").write_text("targets:\n- name: support\n")
    assert load_config(file).targets[0].is_traffic_only
    file.write_text("targets:\n- name: support\n  dataset: cases.csv\n")
    with pytest.raises(InputError, match="endpoint"):
        load_config(file)
