"""To come."""

EXTRA = "logs"


def add_arguments(parser):
    pass
