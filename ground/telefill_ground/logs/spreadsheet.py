"""Keeping text as text: a leading apostrophe stops a spreadsheet from running it as a formula."""

import polars as pl

from telefill_ground.logs.cells import MISSING

# Text that the reader would take for a comment or a missing value is marked too. So is text that
# already looks marked, which is what makes `unguard` an exact inverse. A negative integer is harmless.
_RISKY = rf"'*(?:[=+@#]|-\d*\D|{MISSING}$)"


def guard(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^({_RISKY})", "'${1}")


def unguard(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^'({_RISKY})", "${1}")
