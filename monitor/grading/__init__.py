"""Asking an endpoint and grading its answers, which every kind of run shares."""
