"""A first config, from logs or from what a broker carries."""
