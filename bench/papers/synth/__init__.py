"""`telefill synth`, beside the IH-TCGAN paper."""
