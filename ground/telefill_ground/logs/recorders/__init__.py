"""Logs of autopilots and robots, in which each sensor has its own times."""

from pathlib import Path

from telefill_ground.logs.log import Reader

ENDINGS: tuple[str, ...] = ()  # that mark a file in a folder as a log


def reader_for(path: Path) -> Reader | None:
    """None if the file is none of these formats."""
    return None
