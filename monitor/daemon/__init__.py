"""The long-running process: its schedule, its server and taking up edits."""
