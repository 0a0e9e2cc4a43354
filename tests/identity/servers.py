"""The providers' token services, a check of Signature Version 4 and an XOAUTH2 mail server, on loopback."""

import asyncio
import hmac
import json
import re
import ssl
from base64 import b64decode, urlsafe_b64decode
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache, reduce
from hashlib import sha256
from urllib.parse import parse_qsl, quote, urlsplit

import trustme

from tests.support.http import Response, http_server

SECRET = "a-test-secret-0123456789"


@cache
def _authority():
    return trustme.CA()


@cache
def _private_key():
    return trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()


def _tls():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    _authority().issue_cert("127.0.0.1").configure_cert(context)
    return context


class TokenService:
    """Gives issued-token-1, issued-token-2 and so on, and keeps the form of each request for one."""

    def __init__(self, folder):
        self.folder, self.ca_file, self.url = folder, folder / "ca.pem", None
        self.forms, self.lifetime, self.fault = [], 3600, lambda: None
        _authority().cert_pem.write_to_path(self.ca_file)

    def respond(self, request):
        if request.path.endswith("/openid-configuration"):
            root = f"{self.url}/tenant"
            paths = {"issuer": "v2.0", "authorization_endpoint": "authorize", "token_endpoint": "oauth2/v2.0/token"}
            return {name: f"{root}/{path}" for name, path in paths.items()}
        self.forms.append(form := dict(parse_qsl(request.body.decode())))
        token = f"issued-token-{len(self.forms)}"
        if form.get("Action") == "AssumeRoleWithWebIdentity":
            return self.fault() or self._role_credentials(token)
        return self.fault() or {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}

    def _role_credentials(self, token):
        until = datetime.now(UTC) + timedelta(seconds=self.lifetime)
        parts = {"AccessKeyId": "TESTKEY", "SecretAccessKey": SECRET, "SessionToken": token, "Expiration": until}
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in parts.items())
        for tag in "Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse":
            xml = f"<{tag}>{xml}</{tag}>"
        return Response(xml)

    def entra(self, **more):
        login = {"tenant_id": "tenant", "client_id": "app", "client_secret": SECRET}
        return {"provider": "entra", "authority": self.url, **login, **more}

    def google(self, **more):
        key = {"type": "service_account", "project_id": "p", "client_email": "bot@example.test"}
        key |= {"private_key": _private_key(), "token_uri": f"{self.url}/token"}
        (file := self.folder / "google.json").write_text(json.dumps(key))
        return {"provider": "google", "credentials_file": str(file), **more}

    def claims(self):
        """Of the last assertion that a service account signed."""
        return json.loads(urlsafe_b64decode(self.forms[-1]["assertion"].split(".")[1] + "=="))


@contextmanager
def token_server(folder):
    service = TokenService(folder)
    with http_server(service.respond, tls=_tls()) as server:
        service.url = server.url
        yield service


def signed_for(request):
    """(region, service) if the request bears a right signature by SECRET, worked out as AWS's guide describes."""
    found = re.search(r"=TESTKEY/(\S+), SignedHeaders=(\S+), Signature=(\w+)", request.headers["Authorization"] or "")
    if not found:
        return None
    (scope, names, signature), url = found.groups(), urlsplit(request.path)
    query = "&".join(f"{quote(name, safe='')}={quote(value, safe='')}" for name, value in sorted(parse_qsl(url.query)))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join([request.method, quote(url.path), query, headers, names, sha256(request.body).hexdigest()])
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["X-Amz-Date"], scope, sha256(canonical.encode()).hexdigest()])
    steps = [*scope.split("/"), text]
    expected = reduce(lambda key, step: hmac.digest(key, step.encode(), "sha256"), steps, f"AWS4{SECRET}".encode())
    return tuple(scope.split("/")[1:3]) if expected.hex() == signature and "host" in names else None


@asynccontextmanager
async def mail_server(tokens):
    """Yields settings and the logins of the mails that it took. Like Microsoft 365, it refuses every password."""
    taken = []

    async def serve(reader, writer):
        login, reply = None, "220 ready"
        while writer.write(f"{reply}\r\n".encode()) or (line := (await reader.readline()).decode()):
            reply = "250 ok"
            if line.startswith("EHLO"):
                reply = "250-hello\r\n250 AUTH PLAIN XOAUTH2"
            elif line.startswith("AUTH XOAUTH2"):
                login, reply = b64decode(line.split()[2]).decode().split("\x01")[:2], "235 ok"
            elif line.startswith("AUTH"):
                reply = "550 5.7.30 Basic authentication is not supported for Client Submission."
            elif line.startswith("DATA"):
                writer.write(b"354 go on\r\n")
                await reader.readuntil(b"\r\n.\r\n")
                taken.append(login)
            elif line.startswith("QUIT"):
                reply = "221 bye"
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=_tls()) as server:
        where = {"host": "127.0.0.1", "port": server.sockets[0].getsockname()[1], "security": "tls"}
        people = {"username": "alerts@example.test", "from": "alerts@example.test", "to": "oncall@example.test"}
        yield where | people | {"ca_file": tokens.ca_file}, taken
