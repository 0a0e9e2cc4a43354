"""Rendering the Helm chart, and laying out a pod's files as the kubelet would."""

import json
import subprocess
from base64 import b64decode
from pathlib import Path

import yaml

from tests.support.programs import program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/rag-monitor"

EVAL_SET = '{"question": "Qu\'est-ce que {{ ça }} ?", "reference_answer": "Rien."}\r\n'
TARGETS = [
    {
        "name": "Support EU",
        "dataset": "/evals/support.jsonl",
        "schedule": "15 5 * * 1-5",
        "timezone": "Europe/Berlin",
        "max_extra_asks": 1_000_000,
        "endpoint": {
            "url": "http://rag.invalid/ask",
            "body": {"query": "{{question}}", "seed": 12_345_678},
            "headers": {"Authorization": "Bearer ${file:/secrets/rag/token}"},
        },
    },
    {"name": "support_eu", "dataset": "/evals/support.jsonl", "endpoint": {"url": "http://rag.invalid/ask"}},
]
OWN_TARGETS = {"config": {"targets": TARGETS}, "evals": {"files": {"support.jsonl": EVAL_SET}}, "secrets": ["rag"]}
POSTGRESQL = {"postgresql": {"url": "postgresql://rag:hunter2@db.invalid/rag"}}
EXTRAS = {
    "ingress": {"enabled": True, "host": "rag.example.com", "tlsSecret": "tls", "className": "nginx"},
    "networkPolicy": {
        "enabled": True,
        "from": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}],
        "egress": [{"ports": [{"port": 443}]}],
    },
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True, "alertLabels": {"team": "search"}, "runbookUrl": "https://wiki.example.com/r"},
    "dashboards": {"enabled": True},
    "image": {"pullSecrets": [{"name": "registry"}]},
    "env": [{"name": "RAG_MONITOR_LOG_LEVEL", "value": "debug"}],
    "envFrom": [{"secretRef": {"name": "rag"}}],
    "models": {"existingClaim": "models"},
    "nodeSelector": {"kubernetes.io/arch": "amd64"},
    "tolerations": [{"key": "batch", "operator": "Exists"}],
    "podLabels": {"team": "search"},
    "podAnnotations": {"example.com/owner": "search"},
}
MODES = {
    "bare": {},
    "sqlite": OWN_TARGETS | EXTRAS,
    "replicas": OWN_TARGETS | POSTGRESQL | {"replicas": 2},
    "cronjobs": OWN_TARGETS | EXTRAS | {"postgresql": {"existingSecret": "db"}, "cronJobs": {"enabled": True}},
    "bare cronjobs": POSTGRESQL | {"cronJobs": {"enabled": True}},
}
EXISTING_SECRETS = {"rag": {"token": "rag-token"}, "db": {"uri": POSTGRESQL["postgresql"]["url"]}}


def helm(*arguments, values=None, env=None, succeeds=True):
    command = [program("helm"), *map(str, arguments), *([] if values is None else ["--values=-"])]
    result = subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True, check=False)
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result.stdout if succeeds else result.stderr


def render(values, release="main", chart=CHART, options=()):
    text = helm("template", release, chart, "--namespace=prod", *options, values=values)
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def server(objects):
    (found,) = (each for each in of_kind(objects, "Deployment") if not each["metadata"]["name"].endswith("-demo"))
    return found


def mount(objects, pod, root):
    """Write the pod's Secrets and ConfigMaps under `root`, and give its configuration file, with paths moved there."""
    held = {
        ("secret", name): {key: text.encode() for key, text in data.items()} for name, data in EXISTING_SECRETS.items()
    }
    for kind, source, field in ("Secret", "secret", "data"), ("ConfigMap", "configMap", "binaryData"):
        for each in of_kind(objects, kind):
            held[source, each["metadata"]["name"]] = {key: b64decode(text) for key, text in each.get(field, {}).items()}
    (container,), volumes = pod["containers"], {volume["name"]: volume for volume in pod["volumes"]}
    for point in container["volumeMounts"]:
        folder, volume = root / point["mountPath"][1:], volumes[point["name"]]
        folder.mkdir(parents=True, exist_ok=True)
        whole = [{"secret": {"name": volume["secret"]["secretName"]}}] if "secret" in volume else []
        for source in volume.get("projected", {}).get("sources", whole):
            ((kind, chosen),) = source.items()
            files = held[kind, chosen["name"]]
            for item in chosen.get("items") or [{"key": key, "path": key} for key in files]:
                (folder / item["path"]).write_bytes(files[item["key"]])
    (config,) = (root / each["value"][1:] for each in container["env"] if each["name"] == "RAG_MONITOR_CONFIG")
    text = config.read_text().replace("/opt/rag-monitor/demo/", f"{ROOT}/monitor/demo/data/")
    for path in '"/evals/', ":/secrets/", "//data/":
        text = text.replace(path, f"{path[0]}{root}{path[1:]}")
    config.write_text(text)
    return config
