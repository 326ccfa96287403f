"""Sending less: the sampler, and rate advice."""
