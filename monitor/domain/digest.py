"""Short, stable fingerprints of content."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Fingerprint JSON-like values. Stored histories are keyed by these, so the recipe must never change."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).hexdigest()
