"""What `helm template` gives, held against the product itself."""

import json
import re
import shutil
import subprocess
import tomllib
from functools import cache

import pytest
import yaml
from fastapi.routing import iter_route_contexts

from monitor.config.load import load_config, load_target
from monitor.daemon.serving import Daemon
from monitor.demo.service import sample_service
from monitor.run.monitor import open_monitor
from monitor.web.app import create_app
from tests.deploy.chart import (
    CHART,
    MODES,
    OWN_TARGETS,
    POSTGRESQL,
    ROOT,
    TARGETS,
    helm,
    mount,
    of_kind,
    render,
    server,
)
from tests.support.command import rag_monitor
from tests.support.programs import program


@cache
def rendered(mode):
    return render(MODES[mode])


def pod_of(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


def selects(selector, labelled):
    return selector.items() <= labelled["metadata"]["labels"].items()


@pytest.mark.parametrize("mode", MODES)
def test_the_product_accepts_the_configuration_and_eval_sets_of_every_pod(mode, tmp_path):
    objects = rendered(mode)
    for workload in server(objects), *of_kind(objects, "CronJob"):
        config = load_config(mount(objects, pod_of(workload), tmp_path / workload["metadata"]["name"]))

        assert all(load_target(config, target).cases for target in config.select(None))
        assert len(config.server.token.get_secret_value()) == 40
        assert config.server.port == pod_of(server(objects))["containers"][0]["ports"][0]["containerPort"]
        assert config.database.get_secret_value().startswith("postgresql" if "postgresql" in MODES[mode] else "sqlite")


def test_settings_and_eval_sets_arrive_unchanged(tmp_path):
    objects = rendered("sqlite")

    config = load_config(mount(objects, pod_of(server(objects)), tmp_path))

    target = config.targets[0]
    assert json.dumps(target.endpoint.body) == json.dumps(TARGETS[0]["endpoint"]["body"])
    assert target.dataset.read_bytes() == OWN_TARGETS["evals"]["files"]["support.jsonl"].encode()
    assert config.server.link_root == "https://rag.example.com"


def test_the_command_of_a_cronjob_measures_the_sample_service_and_logs_json(tmp_path, postgres):
    objects = render({"postgresql": {"url": postgres.new_database()}, "cronJobs": {"enabled": True}})
    (pod,) = map(pod_of, of_kind(objects, "CronJob"))
    config, container = mount(objects, pod, tmp_path), pod["containers"][0]
    env = {each["name"]: each["value"] for each in container["env"]} | {"RAG_MONITOR_CONFIG": str(config)}
    (demo,) = (each for each in of_kind(objects, "Service") if each["metadata"]["name"].endswith("-demo"))

    with sample_service() as service:
        in_cluster = f"http://{demo['metadata']['name']}:{demo['spec']['ports'][0]['port']}"
        assert in_cluster in config.read_text()
        config.write_text(config.read_text().replace(in_cluster, service.address))
        result = rag_monitor(*container["args"], env=env)

    assert any("Finished: measured" in json.loads(line)["message"] for line in result.stderr.splitlines())


def test_each_cronjob_keeps_its_targets_own_schedule_and_is_not_retried_after_an_outage(tmp_path):
    objects = rendered("cronjobs")
    config = load_config(mount(objects, pod_of(server(objects)), tmp_path))

    jobs = {pod_of(job)["containers"][0]["args"][-1]: job["spec"] for job in of_kind(objects, "CronJob")}

    assert pod_of(server(objects))["containers"][0]["args"] == ["serve", "--no-schedule"]
    assert {name: (job["schedule"], job["timeZone"]) for name, job in jobs.items()} == {
        target.name: (target.schedule, target.timezone.key) for target in config.targets
    }
    for job in jobs.values():
        final = job["jobTemplate"]["spec"]["podFailurePolicy"]["rules"][-1]
        assert (final["action"], final["onExitCodes"]["values"]) == ("FailJob", [2, 3])


def test_any_release_and_target_names_give_distinct_names_that_kubernetes_takes():
    names = ["Support EU", "support_eu", "支持", "帮助", "a" * 62 + "1", "a" * 62 + "2", "_x.", "42"]
    targets = {"config": {"targets": [TARGETS[1] | {"name": name} for name in names]}}

    objects = render(MODES["cronjobs"] | targets, release="r" * 53)

    jobs = {job["metadata"]["name"] for job in of_kind(objects, "CronJob")}
    assert len(jobs) == len(names)
    assert all(re.fullmatch(r"[a-z][-a-z0-9]{0,50}[a-z0-9]", name) for name in jobs)
    assert all(len(each["metadata"]["name"]) <= 63 for each in objects)


def test_the_service_and_prometheus_reach_only_the_daemon():
    objects = render(MODES["bare cronjobs"] | {"serviceMonitor": {"enabled": True}})
    pods = [each["spec"]["template"] for each in of_kind(objects, "Deployment")]
    pods += [job["spec"]["jobTemplate"]["spec"]["template"] for job in of_kind(objects, "CronJob")]
    (scraper,) = (each["spec"] for each in of_kind(objects, "ServiceMonitor"))

    (service,) = (each for each in of_kind(objects, "Service") if selects(scraper["selector"]["matchLabels"], each))

    assert [pod for pod in pods if selects(service["spec"]["selector"], pod)] == [server(objects)["spec"]["template"]]
    assert scraper["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


@pytest.mark.parametrize("token", [{}, {"existingSecret": "ours", "key": "value"}])
def test_prometheus_sends_the_daemons_token_unless_told_not_to(token):
    def scrape(**values):
        objects = render({"token": token, "serviceMonitor": {"enabled": True, **values}})
        return of_kind(objects, "ServiceMonitor")[0]["spec"]["endpoints"][0], server(objects)["spec"]["template"]

    endpoint, pod = scrape()
    mounted = pod["spec"]["volumes"][0]["projected"]["sources"][1]["secret"]
    assert endpoint["authorization"]["credentials"] == {"name": mounted["name"], "key": mounted["items"][0]["key"]}
    assert "authorization" not in scrape(sendToken=False)[0]


async def test_the_ingress_passes_every_page_and_the_api_but_nothing_that_needs_no_token(tmp_path):
    objects = rendered("sqlite")
    paths = of_kind(objects, "Ingress")[0]["spec"]["rules"][0]["http"]["paths"]
    async with open_monitor(load_config(mount(objects, pod_of(server(objects)), tmp_path))) as monitor:
        app = create_app(Daemon(monitor, None, scheduling=False))

    served = {f"/{route.path.split('/')[1]}" for route in iter_route_contexts(app.routes)}

    assert {each["path"] for each in paths} == served - {"/metrics", "/healthz", "/readyz"}, "see ingress.paths"
    assert [each["pathType"] for each in paths if each["path"] == "/"] == ["Exact"]


def test_the_deployment_and_its_cronjobs_are_one_instance():
    objects = render({"postgresql": {"existingSecret": "db"}, "cronJobs": {"enabled": True}})
    pods = [pod_of(each) for each in (server(objects), *of_kind(objects, "CronJob"))]
    variables = [each for pod in pods for each in pod["containers"][0]["env"] if each["name"] == "RAG_MONITOR_INSTANCE"]
    assert len(variables) == len(pods) > 1
    (instance,) = {each["value"] for each in variables}
    assert instance.endswith(f"/{server(objects)['metadata']['labels']['app.kubernetes.io/instance']}")


def test_the_ingress_follows_the_path_of_the_public_url():
    server = {"public_url": "https://rag.example.com/monitor/"}
    objects = render({"config": {"server": server}, "ingress": {"enabled": True, "host": "rag.example.com"}})
    paths = [each["path"] for each in of_kind(objects, "Ingress")[0]["spec"]["rules"][0]["http"]["paths"]]
    assert paths[:2] == ["/monitor/", "/monitor/api"]


def test_sqlite_never_has_two_writers_in_a_rollout_and_postgresql_never_has_none():
    assert server(rendered("bare"))["spec"]["strategy"] == {"type": "Recreate"}
    assert server(rendered("replicas"))["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


def test_only_a_setting_that_needs_a_restart_causes_one():
    def pod(**config):
        return server(render(OWN_TARGETS | {"config": {"targets": TARGETS} | config}))["spec"]["template"]

    assert pod() == pod(targets=TARGETS[:1], retention_days=90)
    assert pod() != pod(parallel_runs=4)


def test_a_password_appears_only_in_a_secret():
    webhook = {"alerts": {"slack": {"webhook_url": "https://example.com/hunter2"}}}

    objects = render(POSTGRESQL | {"config": webhook, "cronJobs": {"enabled": True}})

    assert "hunter2" not in json.dumps([each for each in objects if each["kind"] != "Secret"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "SQLite has one writer"),
        ({"cronJobs": {"enabled": True}}, "need a shared database"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"postgresql": {"url": "sqlite:///monitor.db"}}, "expected postgresql://"),
        ({"postgresql": {"url": "postgresql://db/x", "existingSecret": "db"}}, "not both"),
        ({"config": {"database": "sqlite:///x.db"}}, "config.database"),
        ({"config": {"server": {"port": 80}}}, "config.server.port"),
        ({"config": {"targets": TARGETS}}, "nothing provides /evals/support.jsonl"),
        ({"config": {"targets": [TARGETS[1] | {"dataset": "evals/a.csv"}]}}, "such as /evals/a.csv"),
        ({"config": {"targets": [{"name": "a", "dataset": "/a.csv"}]}}, "endpoint"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"evals": {"configMaps": ["a"], "volume": {"emptyDir": {}}}}, "evals.volume"),
    ],
)
def test_values_that_would_go_wrong_later_are_refused_with_the_reason(values, message):
    assert message in helm("template", "main", CHART, values=values, succeeds=False)


def test_the_rules_of_a_release_watch_its_own_job_and_carry_its_labels(tmp_path):
    objects = rendered("sqlite")
    (rules,) = (each["spec"] for each in of_kind(objects, "PrometheusRule"))
    job = of_kind(objects, "ServiceMonitor")[0]["spec"]["endpoints"][0]["relabelings"][0]["replacement"]
    (tmp_path / "rules.yml").write_text(json.dumps(rules))

    subprocess.run([program("promtool"), "check", "rules", tmp_path / "rules.yml"], check=True)

    for rule in rules["groups"][0]["rules"]:
        assert {f'job="{job}"'} == set(re.findall(r'job=~?"[^"]*"', rule["expr"]))
        assert rule["labels"].items() >= {"team": "search", "namespace": "prod"}.items()
        assert rule["annotations"]["runbook_url"] == f"https://wiki.example.com/r#{rule['alert'].lower()}"


@pytest.mark.parametrize(
    ("operator", "values", "made"),
    [
        (False, {}, set()),
        (True, {}, {"ServiceMonitor", "PrometheusRule"}),
        (True, {"prometheusRule": {"enabled": False}}, {"ServiceMonitor"}),
        (True, {"serviceMonitor": {"enabled": False}}, set()),
    ],
)
def test_the_rules_are_on_where_the_operator_is(operator, values, made):
    objects = render(values, options=["--api-versions=monitoring.coreos.com/v1"] * operator)
    assert {each["kind"] for each in objects} & {"ServiceMonitor", "PrometheusRule"} == made


def test_the_notes_say_when_nothing_would_report_a_dead_daemon(tmp_path):
    # `helm template` leaves the notes out, and `helm install --dry-run` needs a cluster, so they go in an object.
    chart = shutil.copytree(CHART, tmp_path / "chart")
    (chart / "templates/notes.yaml").write_text(
        'kind: Notes\ntext: {{ include (print $.Template.BasePath "/NOTES.txt") . | toJson }}'
    )

    def notes(values):
        return of_kind(render(values, chart=chart), "Notes")[0]["text"]

    assert "nothing will tell you" in notes({})
    assert "RagMonitorDown" in notes({"prometheusRule": {"enabled": True}})
    assert "daemon" not in notes({"config": {"alerts": {"heartbeat_url": "http://127.0.0.1/beat"}}})


def test_a_packaged_chart_holds_the_repositorys_dashboards_and_rules(tmp_path):
    helm("package", CHART, "--destination", tmp_path)

    objects = render(MODES["sqlite"], chart=next(tmp_path.glob("*.tgz")))

    shipped = {name: text for each in of_kind(objects, "ConfigMap") for name, text in each.get("data", {}).items()}
    assert shipped == {
        f"rag-monitor-{file.name}": file.read_text().replace("http://localhost:9464", "https://rag.example.com")
        for file in (ROOT / "grafana/dashboards").iterdir()
    }
    assert of_kind(objects, "PrometheusRule") == of_kind(rendered("sqlite"), "PrometheusRule")


def test_the_chart_passes_lint_and_names_the_products_version():
    helm("lint", "--strict", CHART)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]
