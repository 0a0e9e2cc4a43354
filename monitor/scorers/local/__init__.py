"""Scorers that run on local models, with no key."""
