"""A candidate, or one run, held against a baseline."""
