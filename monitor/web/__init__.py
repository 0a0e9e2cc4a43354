"""What the daemon serves: health, metrics, the API and the pages."""
