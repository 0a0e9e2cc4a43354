"""A real Kubernetes API server with its controllers, on loopback. With no node, pods are admitted but never run."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import trustme

from tests.support.http import free_port
from tests.support.programs import answers, program, server_process


@dataclass
class Cluster:
    env: dict

    def kubectl(self, *arguments, stdin=None, check=True):
        command = [program("kubectl"), *arguments]
        result = subprocess.run(command, input=stdin, env=self.env, capture_output=True, text=True, check=False)
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout

    def get(self, namespace, kinds):
        return json.loads(self.kubectl("get", kinds, "-n", namespace, "-o", "json"))["items"]


@contextmanager
def cluster(folder):
    port, token, authority = free_port(), secrets.token_hex(16), trustme.CA()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.pem"}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": address}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    homes = dict.fromkeys(
        ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"), str(folder / "home")
    )
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("HELM_", "KUBE"))}
    started = Cluster(inherited | homes | {"KUBECONFIG": str(folder / "kubeconfig")})
    servers = (
        (
            "etcd",
            f"--data-dir=etcd --unsafe-no-fsync --listen-client-urls={clients} --advertise-client-urls={clients}"
            f" --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}",
            answers(f"{clients}/health"),
        ),
        (
            "kube-apiserver",
            f"--etcd-servers={clients} --bind-address=127.0.0.1 --secure-port={port} --advertise-address=127.0.0.1"
            " --endpoint-reconciler-type=none --tls-cert-file=cert.pem --tls-private-key-file=key.pem"
            " --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24"
            f" --service-account-issuer={address['server']} --service-account-key-file=key.pem"
            " --service-account-signing-key-file=key.pem",
            lambda: started.kubectl("get", "--raw=/readyz", check=False) == "ok",
        ),
        (
            "kube-controller-manager",
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --root-ca-file=ca.pem"
            " --service-account-private-key-file=key.pem --flex-volume-plugin-dir=flex",
            lambda: started.get("default", "serviceaccounts"),
        ),
    )
    with ExitStack() as running:
        for name, options, ready in servers:
            running.enter_context(
                server_process([program(name), *options.split()], ready=ready, seconds=180, cwd=folder)
            )
        yield started
