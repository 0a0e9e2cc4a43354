"""Keeping what was typed on the command line out of the file that `init` writes."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from monitor.endpoints.template import literal_parts

_PUBLIC_NAME = re.compile(
    r"accept(-\w+)?|content-type|user-agent|(.*[-_])?version|format|stream(ing)?|lang(uage)?|locale|mode|(top_?)?k|limit",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(
    r"auth(?!or($|s))|key(?!word)|token(?!s)|secret|passw|pwd|credential|jwt|cookie", re.IGNORECASE
)
# A stretch that no name has: eight letters and digits mixed, or very many of either.
_RANDOM = re.compile(r"(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{8}|[a-z]{24}|[0-9]{16}", re.IGNORECASE)
_SCHEME = re.compile(r"(bearer|basic|token|api-?key) +", re.IGNORECASE)


def literally(value: Any) -> Any:
    """A model's name or a key that came from the server must never be read as `${A_VARIABLE}`."""
    if isinstance(value, dict):
        return {key: literally(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literally(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value


class SecretVariables:
    """Swaps values for `${NAME}`. A header or query value is secret unless its name is known to be harmless."""

    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self._environment = environment
        self.to_set: dict[str, str] = {}
        """Each variable that is not set yet, and what it must hold."""

    def _refer(self, value: str, name: str, meaning: str) -> str:
        if "${" in value or not any(literal_parts(value)):
            return value
        # The shell may have expanded a variable already, and then that is the one to use.
        for known, held in sorted(self._environment.items()):
            if held == value and known.isidentifier() and (len(value) >= 16 or _SECRET_NAME.search(known)):
                return f"${{{known}}}"
        name = "RAG_" + re.sub(r"[^A-Z0-9]+", "_", name.upper()).removeprefix("X_").removeprefix("RAG_").strip("_")
        while name in self.to_set or self._environment.get(name, value) != value:
            name += "_2"
        if name not in self._environment:
            self.to_set[name] = meaning
        return f"${{{name}}}"

    def in_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {name: self._in_header(name, value) for name, value in headers.items()}

    def _in_header(self, name: str, value: str) -> str:
        if _PUBLIC_NAME.fullmatch(name):
            return value
        if scheme := _SCHEME.match(value):
            meaning = f"what follows {scheme[1]} in the {name} header"
            return scheme[0] + self._refer(value[scheme.end() :], "token", meaning)
        return self._refer(value, name, f"the {name} header")

    def in_url(self, url: str) -> str:
        parts = urlsplit(url)
        user, at, host = parts.netloc.rpartition("@")
        pairs = []
        for pair in filter(None, parts.query.split("&")):
            name, equals, value = pair.partition("=")
            if not equals:
                pairs.append(self._refer(name, "url_query", "the value in the URL's query"))
            else:
                public = _PUBLIC_NAME.fullmatch(name)
                pairs.append(pair if public else f"{name}={self._refer(value, f'url_{name}', f'{name} in the URL')}")
        netloc = self._refer(user, "url_login", "user:password, as in the URL") + at + host
        path = "/".join(self._in_path(step, number) for number, step in enumerate(parts.path.split("/")))
        return urlunsplit((parts.scheme, netloc, path, "&".join(pairs), ""))

    def _in_path(self, step: str, number: int) -> str:
        """Webhooks and public flows are guarded only by a token or an id in their path."""
        looks_random = len(step) >= 16 and _RANDOM.search(step)
        if looks_random or any(held == step and _SECRET_NAME.search(name) for name, held in self._environment.items()):
            return self._refer(step, "url_path", f"part {number} of the URL's path")
        return step

    def in_login(self, section: Mapping[str, Any], name: str) -> dict[str, Any]:
        """An `identity` or `oauth` section."""
        kept = dict(section)
        if secret := section.get("client_secret"):
            kept["client_secret"] = self._refer(secret, "client_secret", f"the client_secret of --{name}")
        return kept

    def in_body(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self.in_body(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.in_body(item, name) for item in value]
        if isinstance(value, str) and _SECRET_NAME.search(name):
            return self._refer(value, name, f"{name} in the body")
        return value
