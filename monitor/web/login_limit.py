"""The limit on guessing the token."""

from contextlib import suppress
from ipaddress import IPv6Address
from math import ceil

MAX_WRONG_TOKENS, WINDOW_SECONDS, MAX_ADDRESSES = 10, 600, 10_000


class LoginLimit:
    """Only different tokens count, so that a script which repeats a stale one locks nobody out.

    Use it from the event loop alone, or guesses sent at once could all pass before any is counted.
    """

    def __init__(self) -> None:
        # When each address first sent each token. Hashes keep it small, and a mistyped token is nearly the secret.
        self._wrong: dict[int, dict[int, float]] = {}

    def seconds_to_wait(self, address: str, now: float) -> int:
        times = self._wrong.get(_key(address), {}).values()
        return max(ceil(min(times) + WINDOW_SECONDS - now), 0) if len(times) >= MAX_WRONG_TOKENS else 0

    def count(self, address: str, token: str, now: float) -> None:
        key = _key(address)
        recent = {each: at for each, at in self._wrong.pop(key, {}).items() if now - at < WINDOW_SECONDS}
        self._wrong[key] = {hash(token): now} | recent
        if len(self._wrong) > MAX_ADDRESSES:
            del self._wrong[next(iter(self._wrong))]


def _key(address: str) -> int:
    """One IPv6 machine has a whole /64 to choose from."""
    with suppress(ValueError):
        parsed = IPv6Address(address)
        return hash(str(parsed.ipv4_mapped or parsed.packed[:8]))
    return hash(address)
