"""Sending less within a tolerance: the sampler, its formats, and the receiver's side of its promise."""
