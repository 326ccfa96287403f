"""Clocks that count up to a power of two and start again."""

WRAPS = (2**16, 2**24, 2**31, 2**32)
# A wrap must leave a step of about the usual size. Any other way back is a reboot.
MOST_USUAL_STEPS = 10


def wrap_between(before: float, after: float, usual_step: float) -> int:
    """What a counter lost in going back from one count to the next, or 0 if that was no wrap."""
    for wrap in WRAPS:
        step = after + wrap - before
        if 0 <= after < before < wrap and step <= min(MOST_USUAL_STEPS * usual_step, wrap / 8):
            return wrap
    return 0
