"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable


class TelefillError(Exception):
    """A failure whose one-line message names the cause and what to do about it."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of an error message that points from a wrong word to the nearest right one."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0)
    return f"did you mean '{nearest[0]}'?" if nearest else "there are none to choose from"
