"""The chart on a real API server that enforces the `restricted` policy."""

import itertools
import json

import pytest

from monitor.config.load import load_config
from tests.deploy.chart import CHART, MODES, helm, mount, of_kind, server
from tests.deploy.cluster import cluster
from tests.support.http import wait_for

pytestmark = pytest.mark.verify

_numbers = itertools.count()


def open_definition(kind):
    """Stands in for the Prometheus operator's definition, and so checks no field."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster")) as started:
        for kind in "ServiceMonitor", "PrometheusRule":
            started.kubectl("create", "-f-", stdin=json.dumps(open_definition(kind)))
        started.kubectl("wait", "crd", "--all", "--for=condition=Established")
        yield started


class Release:
    def __init__(self, kubernetes):
        self.kubernetes, self.namespace = kubernetes, f"test-{next(_numbers)}"
        kubernetes.kubectl("create", "namespace", self.namespace)
        policy = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        kubernetes.kubectl("label", "namespace", self.namespace, *policy)
        self.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")

    def kubectl(self, *arguments, **options):
        return self.kubernetes.kubectl("-n", self.namespace, *arguments, **options)

    def helm(self, command, *arguments, **options):
        return helm(command, "main", *arguments, "-n", self.namespace, env=self.kubernetes.env, **options)

    def get(self, kinds):
        return self.kubernetes.get(self.namespace, kinds)

    def token(self):
        return self.kubectl("get", "secret", "main-rag-monitor-token", "-o=go-template={{.data.token | base64decode}}")

    def wait_for_pods(self):
        """Helm succeeds even when the policy refuses every pod, so look for one of each workload's newest version."""
        for job in self.get("cronjobs"):
            self.kubectl("create", "job", f"by-hand-{next(_numbers)}", f"--from=cronjob/{job['metadata']['name']}")

        def admitted():
            objects = self.get("deployments,jobs")
            return all(job["status"].get("active") for job in of_kind(objects, "Job")) and all(
                each["status"].get("observedGeneration") == each["metadata"]["generation"]
                and each["status"].get("updatedReplicas")
                for each in of_kind(objects, "Deployment")
            )

        wait_for(admitted)


@pytest.mark.parametrize("mode", MODES)
def test_a_mode_installs_and_upgrades_with_its_pods_admitted_and_its_token_kept(kubernetes, mode, tmp_path):
    release = Release(kubernetes)
    manifests = release.helm("template", CHART, values=MODES[mode])
    release.kubectl("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f-", stdin=manifests)

    release.helm("install", CHART, values=MODES[mode])
    release.wait_for_pods()
    token = release.token()
    release.helm("upgrade", CHART, "--set=image.tag=next", values=MODES[mode])
    release.wait_for_pods()

    objects = release.get("deployments,secrets,configmaps")
    config = load_config(mount(objects, server(objects)["spec"]["template"]["spec"], tmp_path))
    assert config.server.token.get_secret_value() == token
    assert "rag-monitor:next" in {pod["spec"]["containers"][0]["image"] for pod in release.get("pods")}


def test_a_release_moves_through_every_mode_and_back_and_never_loses_its_volume(kubernetes):
    release = Release(kubernetes)
    release.helm("install", CHART)
    token, (volume,) = release.token(), release.get("persistentvolumeclaims")

    for mode in *MODES, "bare":
        release.helm("upgrade", CHART, "--reset-values", values=MODES[mode])
        release.wait_for_pods()
        assert bool(release.get("cronjobs")) == ("cronJobs" in MODES[mode])
    release.helm("rollback")
    assert release.token() == token
    release.helm("uninstall")

    (kept,) = release.get("persistentvolumeclaims")
    assert kept["metadata"]["uid"] == volume["metadata"]["uid"]
    assert "deletionTimestamp" not in kept["metadata"]


def test_the_policy_is_really_enforced(kubernetes):
    release = Release(kubernetes)

    release.helm("install", CHART, values={"podSecurityContext": {"runAsNonRoot": False, "runAsUser": 0}})

    wait_for(lambda: any("violates PodSecurity" in event["message"] for event in release.get("events")))
    assert release.get("pods") == []
