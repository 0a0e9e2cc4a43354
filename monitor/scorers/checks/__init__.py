"""Metrics of a team's own that need no model."""
