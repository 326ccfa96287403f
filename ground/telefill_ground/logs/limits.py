"""How large a table may be."""

from telefill.errors import TelefillError

MAX_COLUMNS = 5_000
MAX_CELLS = 500_000_000  # 4 GB as numbers


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TelefillError(f"more than {MAX_COLUMNS} columns; keep only the channels that you need")
    if rows * columns > MAX_CELLS:
        raise TelefillError(f"more than {MAX_CELLS:,} cells; split it into shorter logs")
