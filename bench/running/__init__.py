"""The edge in service: faults, drift, and the autopilot bridge."""
