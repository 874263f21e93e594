"""OpenTelemetry traces. A worker imports this only if the standard variables name an endpoint."""
