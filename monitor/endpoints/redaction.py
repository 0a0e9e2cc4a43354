"""Quoting a server without quoting our secrets back, or anything that differs from one request to the next."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from monitor.domain.text import storable
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.settings import SECRET_NAME, EndpointSettings
from monitor.endpoints.template import literal_parts, strings_in

MASK = "***"

_QUOTE_LENGTH = 200
_WORD = re.compile(r"[^\s\"'(),;]+")
# Ids, times and counts hold digits; so do most secrets that were echoed in another encoding.
_CHANGING = re.compile(r"[\d*]|[A-Za-z+/=-]{32}")


class Redactor:
    def __init__(self, settings: EndpointSettings) -> None:
        self._secrets: set[str] = set()
        self._credentials: set[str] = set()
        self._fragments: set[str] = set()
        named = [(name, value.get_secret_value()) for name, value in settings.headers.items()]
        for url in settings.url, settings.proxy, settings.oauth and settings.oauth.token_url:
            if url:
                parts = urlsplit(url.get_secret_value())
                named += [("password", unquote(parts.password or parts.username or "")), *parse_qsl(parts.query)]
                named += [("query", part) for part in parts.query.split("&") if "=" not in part]
                # Shorter steps are words of the API, which its errors need.
                named += [("path", unquote(step)) for step in parts.path.split("/") if len(step) >= 12]
        if settings.oauth:
            named.append(("secret", settings.oauth.client_secret.get_secret_value()))
        bodies = [*strings_in(settings.body), *strings_in(settings.open_session and settings.open_session.body)]
        named += [(key, text) for key, text in bodies if SECRET_NAME.search(key) or len(text) >= 12]
        for name, value in named:
            for part in literal_parts(value):
                self.add(part.strip(), credential=bool(SECRET_NAME.search(name)))

    def add(self, value: str, *, credential: bool = True) -> None:
        # "Bearer abc" and "a=1; session=abc" are often echoed as "abc" alone.
        last = value.rpartition(" ")[2]
        forms = {value, last, quote(last, safe=""), *re.findall(r"=([^;\s=][^;\s]*)", value)} - {""}
        self._secrets |= forms
        self._fragments.update(*(_fragments(form) for form in forms if " " not in form))
        if credential:
            self._credentials |= {form for form in forms if len(form) >= 12}

    def mask(self, text: str) -> str:
        """For answers and passages, where only what is surely a credential is replaced: the rest is to be scored."""
        for secret in self._credentials:
            text = text.replace(secret, MASK)
        return text

    def reason(self, fault: EndpointError, question: str) -> str:
        said = storable(_message_in(fault.said)[:20_000])
        for secret in sorted(self._secrets | {question} - {""}, key=len, reverse=True):
            said = re.sub(re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, said)
        words = ("".join(filter(str.isprintable, word[:_QUOTE_LENGTH])) for word in said.split()[:_QUOTE_LENGTH])
        said = _WORD.sub(lambda word: "…" if self._is_unquotable(word[0]) else word[0], " ".join(words))[:_QUOTE_LENGTH]
        return f'{fault.happened}, saying "{said}": {fault.advice}' if said else f"{fault.happened}: {fault.advice}"

    def _is_unquotable(self, word: str) -> bool:
        return bool(_CHANGING.search(word) or self._fragments & _fragments(word))


def _fragments(text: str) -> set[str]:
    """By these a secret is known when only part of it is echoed."""
    text = text.lower()
    return {text[start : start + 8] for start in range(len(text) - 7)}


def _message_in(said: Any) -> str:
    match said:
        case str():
            return said
        case {"loc": list(where), "msg": str(message)}:  # FastAPI's, which also echoes the whole request.
            return f"{'.'.join(map(str, where))}: {message}"
        case dict():
            keys = "error_description", "message", "error", "detail", "errors", "msg", "title", "code"
            return next(filter(None, (_message_in(said.get(key)) for key in keys)), "")
        case list():
            return "; ".join(filter(None, map(_message_in, said[:3])))
    return ""
