"""Real PostgreSQL, Mailpit, Prometheus and Alertmanager, each on free loopback ports with a folder of its own."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import trustme

from tests.support.http import free_port
from tests.support.programs import answers, program, server_process

USERNAME, PASSWORD = "tester", "test-password"


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="rag-monitor-test-") as name:
        yield Path(name)


class Postgres:
    def __init__(self, folder):
        self.port = free_port()
        self._data = folder / "data"
        self._numbers = itertools.count(1)
        self._running = ExitStack()
        # Debian keeps the server's programs off PATH.
        initdb = program("initdb", also_in=sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        self._programs = Path(initdb).resolve().parent
        self._as_owner = {"cwd": folder}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # the server refuses to run as root
            self._as_owner |= {"user": "nobody", "extra_groups": []}
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        options = f"-U {USERNAME} --pwfile=password -A scram-sha-256 -E UTF8 --locale=C --no-sync".split()
        subprocess.run([initdb, "-D", self._data, *options], check=True, stdout=subprocess.DEVNULL, **self._as_owner)

    def url(self, database="postgres"):
        return f"postgresql://{USERNAME}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Create an empty database and give its URL."""
        name = f"test_{next(self._numbers)}"
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        """Start the server, or start it again with the same port and data."""
        self.stop()
        command = [self._programs / "postgres", "-D", self._data, "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F"]
        # SIGINT is the fast shutdown; SIGTERM would wait for every client to leave.
        server = server_process(command, ready=self._accepts, stop_signal=signal.SIGINT, **self._as_owner)
        self._running.enter_context(server)

    def stop(self):
        self._running.close()

    def _connect(self):
        import psycopg

        return psycopg.connect(self.url(), autocommit=True)

    def _accepts(self):
        import psycopg

        try:
            self._connect().close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def postgres_server():
    with _folder() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@dataclass
class Mailpit:
    port: int
    url: str
    ca_file: Path
    security: str

    @property
    def settings(self):
        """A value for `alerts.email` that sends here."""
        server = {"host": "127.0.0.1", "port": self.port, "security": self.security}
        login = {"username": USERNAME, "password": PASSWORD, "ca_file": str(self.ca_file)}
        people = {"from": "rag@example.com", "to": ["oncall@example.com"]}
        return server | people | ({} if self.security == "none" else login)

    def api(self, path, method="GET", **options):
        return httpx.request(method, f"{self.url}/api/v1/{path}", trust_env=False, **options).raise_for_status()

    def messages(self):
        """Every mail received, oldest first, each with `Subject`, `Text`, `HTML`, `To`, `Username` and more."""
        listed = self.api("messages", params={"limit": 1000}).json()["messages"]
        return [self.api(f"message/{mail['ID']}").json() for mail in reversed(listed)]

    def refuse(self, code):
        """Answer every recipient with this SMTP error; None takes mail again."""
        self.api("chaos", "PUT", json={"Recipient": {"ErrorCode": code or 451, "Probability": 100 if code else 0}})


@contextmanager
def mailpit_server(security="starttls", more_options=""):
    """With `starttls` or `tls`, the server insists on that and on a login; with `none`, on neither."""
    executable, port, address = program("mailpit"), free_port(), f"127.0.0.1:{free_port()}"
    with _folder() as folder:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        (folder / "logins").write_text(f"{USERNAME}:{PASSWORD}\n")
        options = f"--listen {address} --smtp 127.0.0.1:{port} --database mail.db"
        options += f" --disable-version-check --smtp-disable-rdns --enable-chaos {more_options}"
        if security != "none":
            options += f" --smtp-require-{security} --smtp-tls-cert server.pem --smtp-tls-key server.pem"
            options += " --smtp-auth-file logins"
        with server_process([executable, *options.split()], ready=answers(f"http://{address}/readyz"), cwd=folder):
            yield Mailpit(port, f"http://{address}", folder / "ca.pem", security)


@dataclass
class Prometheus:
    url: str

    def api(self, path, **parameters):
        response = httpx.get(f"{self.url}/api/v1/{path}", params=parameters, trust_env=False, timeout=30)
        assert response.is_success, response.text
        return response.json()["data"]

    def query(self, expression, **parameters):
        return self.api("query", query=expression, **parameters)["result"]


@contextmanager
def prometheus_server(*, scrape=(), rules=(), alertmanager=None, history=None, config=None):
    """Scrape the `host:port` addresses each second as job `rag-monitor`; the first scrape comes after 5 s.

    `rules` are rule files, `alertmanager` is a running one, `history` is OpenMetrics text to backfill,
    and `config` replaces top-level keys of the configuration.
    """
    executable, address = program("prometheus"), f"127.0.0.1:{free_port()}"
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(Path(path).resolve()) for path in rules],
        "scrape_configs": [{"job_name": "rag-monitor", "static_configs": [{"targets": list(scrape)}]}],
    }
    if alertmanager:
        settings["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]}
    with _folder() as folder:
        (folder / "config.yml").write_text(json.dumps(settings | (config or {})))
        if history:
            (folder / "history.om").write_text(history)
            backfill = "tsdb create-blocks-from openmetrics -q --max-block-duration=744h history.om data"
            subprocess.run([program("promtool"), *backfill.split()], cwd=folder, check=True)
        options = f"--config.file=config.yml --web.listen-address={address}"
        options += " --storage.tsdb.path=data --storage.tsdb.retention.time=90d"
        with server_process([executable, *options.split()], ready=answers(f"http://{address}/-/ready"), cwd=folder):
            yield Prometheus(f"http://{address}")


@dataclass
class Alertmanager:
    address: str

    @property
    def url(self):
        return f"http://{self.address}"

    def alerts(self):
        """The alerts that are firing now."""
        return httpx.get(f"{self.url}/api/v2/alerts", trust_env=False).raise_for_status().json()


@contextmanager
def alertmanager_server(*, webhook_url=None, port=None):
    """With `webhook_url`, every alert and its resolution is posted there without delay."""
    executable, address = program("prometheus-alertmanager", "alertmanager"), f"127.0.0.1:{port or free_port()}"
    webhooks = [{"url": webhook_url, "send_resolved": True}] if webhook_url else []
    settings = {
        "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "test", "webhook_configs": webhooks}],
    }
    with _folder() as folder:
        (folder / "config.yml").write_text(json.dumps(settings))
        # The empty cluster address turns off gossip, which would listen on every interface.
        options = f"--config.file=config.yml --storage.path=data --web.listen-address={address}"
        options += " --cluster.listen-address="
        with server_process([executable, *options.split()], ready=answers(f"http://{address}/-/ready"), cwd=folder):
            yield Alertmanager(address)


@contextmanager
def pgbouncer_server(postgres, mode, **settings):
    """Yields a function that gives a database's URL through the pooler."""
    with _folder() as folder:
        port, as_owner = free_port(), {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{USERNAME}" "{PASSWORD}"\n')
        settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "pool_mode": mode}
        settings |= {"auth_type": "scram-sha-256", "auth_file": folder / "users"}
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]"]
        (folder / "ini").write_text("\n".join([*lines, *(f"{key} = {value}" for key, value in settings.items()), ""]))

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        command = [program("pgbouncer", also_in=["/usr/sbin"]), folder / "ini"]
        with server_process(command, ready=listens, stop_signal=signal.SIGQUIT, cwd=folder, **as_owner):
            yield lambda url: url.replace(f":{postgres.port}/", f":{port}/")
