"""Reading OpenTelemetry traces: from the wire, through each vendor's convention, to one record. No database."""
