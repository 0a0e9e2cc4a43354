"""Cloud identities whose credentials expire and are renewed, for judges, endpoints and mail."""
