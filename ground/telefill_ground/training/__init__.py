"""From flight logs to a validated bundle."""
