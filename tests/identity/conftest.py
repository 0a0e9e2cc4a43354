"""The providers' real libraries, held to loopback: they get test credentials, and no way to a metadata server."""

import os
import socket

import pytest

from tests.identity.servers import token_server
from tests.support.http import http_server


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "IDENTITY_", "MSI_"))]:
        monkeypatch.delenv(name)
    strays, resolve = [], socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            strays.append(host)
            raise socket.gaierror("only loopback")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    with http_server() as proxy:  # for the commands, which run in a process of their own
        variables = {
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy.url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), tmp_path / "none"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential",
            "GOOGLE_APPLICATION_CREDENTIALS": tmp_path / "google.json",  # once this is set, nothing else is tried
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        yield
    assert (strays, proxy.requests) == ([], [])


@pytest.fixture
def tokens(tmp_path, monkeypatch):
    with token_server(tmp_path) as server:
        for name in "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE":
            monkeypatch.setenv(name, str(server.ca_file))
        yield server
