"""The edge runtime: the MQTT link and the daemon that fills live streams."""
