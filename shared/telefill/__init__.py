"""Dense telemetry from sparse samples."""
