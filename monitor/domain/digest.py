"""Short, stable fingerprints of content."""

import hashlib
import json

_as_json = json.JSONEncoder(sort_keys=True).encode


def digest(*parts: object) -> str:
    """Fingerprint JSON-like values. Stored histories are keyed by these, so the recipe must never change."""
    return hashlib.blake2b(_as_json(parts).encode(), digest_size=16).hexdigest()
