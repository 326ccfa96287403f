"""The lines of a text file that were left out, and why."""

from collections import Counter

from telefill.errors import TelefillError

# Past this share the fault is in the file's layout, and what remains cannot be trusted either.
MOST_DAMAGED_SHARE = 0.5


class Skipped:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}
        self._first_fault = ""
        self._damaged = 0

    def add(self, what: str, line: int) -> None:
        self._counts[what] += 1
        self._first_lines.setdefault(what, line)

    def add_damaged(self, line: int, fault: str) -> None:
        self._damaged += 1
        self._first_fault = self._first_fault or f"line {line} {fault}"

    def notes(self, good_rows: int) -> list[str]:
        if self._damaged > MOST_DAMAGED_SHARE * (self._damaged + good_rows) and (
            self._damaged > 2 or not good_rows
        ):
            raise TelefillError(self._first_fault)
        notes = [
            f"skipped {what} ({count}, first on line {self._first_lines[what]})"
            for what, count in self._counts.items()
        ]
        if self._damaged:
            notes.append(f"skipped damaged rows ({self._damaged}): {self._first_fault}")
        return notes
