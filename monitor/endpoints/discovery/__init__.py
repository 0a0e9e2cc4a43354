"""Working out an `endpoint` section from a URL, for `init`."""
