"""`telefill regimes`, beside the TCGAN paper."""
