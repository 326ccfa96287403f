"""Sensing less: the rate at which each sensor is worth reading now."""
