"""OpenTelemetry traces, joined into records of real traffic."""
