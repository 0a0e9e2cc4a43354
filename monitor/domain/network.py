"""What the clients of endpoints, judges and channels all need to know about addresses and replies."""

import ipaddress
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> tuple[str, str, int]:
    """Raises ValueError, without quoting the URL, unless it is a web address."""
    with suppress(ValueError):
        parts = urlsplit(url)
        host = parts.hostname
        if parts.scheme in _PORTS and host and not re.search(r"[\s{]", host) and parts.port != 0 and url.isprintable():
            return parts.scheme, host, parts.port or _PORTS[parts.scheme]
    raise ValueError("must be an http or https address, one that starts with https:// or http://")


def is_loopback(host: str) -> bool:
    """Such a host gets no proxy from the environment: a proxy would see the credentials, and call its own machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks us to wait."""
    for name, per_second in ("retry-after-ms", 1000), ("retry-after", 1):
        if (number := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(number) / per_second
    try:
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and then each one behind it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
