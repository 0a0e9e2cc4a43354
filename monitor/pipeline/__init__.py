"""The steps that the daemon and the commands share: choose, ask, score, decide, save, send."""
