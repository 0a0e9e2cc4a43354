"""Live services to answers."""
