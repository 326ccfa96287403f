"""Finding logs, and choosing a reader by the file's ending."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from telefill.errors import TelefillError
from telefill_ground.logs import recorders
from telefill_ground.logs.delimited import read_delimited
from telefill_ground.logs.log import Choices, Log, Reader

READERS: dict[str, Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
}
TIME_UNITS = ("s", "ms", "us", "ns")


def find_logs(paths: Sequence[Path]) -> list[Path]:
    """The named files and the logs directly inside the named folders, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            logs = _logs_at(path)
        except OSError as error:
            raise TelefillError(f"{path}: {error.strerror}; check the path and its permissions") from error
        for log in logs:
            found.setdefault(log.resolve(), log)
    return list(found.values())


def read_log(path: Path, **settled: Any) -> Log:
    """Read one log. The time column and its unit are worked out unless they are given."""
    choices = Choices(**settled)
    if choices.time_unit not in (None, *TIME_UNITS):
        raise TelefillError(
            f"--time-unit {choices.time_unit!r} is unknown; use one of {', '.join(TIME_UNITS)}"
        )
    try:
        return (recorders.reader_for(path) or READERS.get(path.suffix.lower(), read_delimited))(path, choices)
    except OSError as error:
        raise TelefillError(f"{path}: {error.strerror}; check the path and its permissions") from error
    except TelefillError as error:
        raise TelefillError(f"{path}: {error}") from error


def _logs_at(path: Path) -> list[Path]:
    if not path.exists():
        raise TelefillError(f"{path} does not exist; name a log or a folder of logs")
    if not path.is_dir():
        return [path]
    logs = sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in (*READERS, *recorders.ENDINGS)
        and not file.name.startswith(".")
        and file.is_file()
    )
    if not logs:
        raise TelefillError(f"{path} holds no logs ({', '.join(READERS)}); name the folder that they are in")
    return logs


def _check_ending(path: Path) -> None:
    if path.suffix.lower() not in READERS:
        raise TelefillError(f"{path}: only {', '.join(READERS)} logs can be read; export it as CSV")
