"""What is stored, as documents for scripts and samples for Prometheus."""
