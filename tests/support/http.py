"""A real HTTP server on loopback that records requests and answers as the test says."""

import json
import socket
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """`body` is text, bytes, a dict or list sent as JSON, or an iterator of bytes that is streamed until it ends."""

    body: str | bytes | dict | list | Iterable[bytes] = "ok"
    status: int = 200
    headers: dict = field(default_factory=dict)


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, respond, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def handle_error(self, request, client_address):
        """A client that a test kills leaves its request unfinished, which is no fault of ours."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"] or 0)
        request = Request(self.command, self.path, self.headers, self.rfile.read(length))
        if len(request.body) < length:  # its sender was killed, and a real server would not take it either
            self.close_connection = True
            return
        self.server.requests.append(request)
        response = self.server.respond(request)
        with suppress(ConnectionError):
            self._send(response if isinstance(response, Response) else Response(response))

    do_GET = do_POST

    def _send(self, response):
        body, headers = response.body, response.headers
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        if isinstance(body, str):
            body = body.encode()
        length = {"Content-Length": str(len(body))} if isinstance(body, bytes) else {"Connection": "close"}
        self.send_response(response.status)
        for name, value in (length | headers).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [body] if isinstance(body, bytes) else body:
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass


@contextmanager
def http_server(respond=lambda request: "ok", *, tls=None):
    """`respond` takes a Request and gives a Response or just a body. It can be swapped through `server.respond`."""
    with Server(respond, tls) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, *, seconds=60):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return result


def as_if_remote(url):
    """The same loopback server, under a short spelling of its address that the product does not know as loopback."""
    return url.replace("127.0.0.1", "127.1")
