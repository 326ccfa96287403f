"""The bridge from an autopilot to the sensor topics."""
