"""`telefill balance`, beside the IRGAN paper."""
