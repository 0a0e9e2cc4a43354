"""One run of a target: choose, ask, score, decide, save, send."""
