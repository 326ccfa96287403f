"""Writing files so that a failure leaves earlier outputs untouched."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from telefill.errors import TelefillError


def check_output(path: Path, inputs: Iterable[object] = ()) -> None:
    """Refuse an output that cannot be written or is an input, before any work is spent on it."""
    if path.is_dir():
        raise TelefillError(f"{path} is a folder; name a file to write")
    files = (source for source in inputs if isinstance(source, Path))  # an option may be unset, or a word
    if path.exists() and any(source.exists() and path.samefile(source) for source in files):
        raise TelefillError(f"{path} is an input; choose another output")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise TelefillError(f"cannot write {path}: {folder} is not a writable folder")


def sync(path: Path) -> None:
    """Make a file's content, or a folder's names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # a pipe or device must be written to, not replaced
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # It keeps the ending, which says what to write, and a leading dot hides it from folder inputs.
    scratch = path.with_name(f".{secrets.token_hex(6)}.part{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
        with suppress(OSError):  # Windows and some file systems cannot sync a folder, and need not
            sync(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def all_or_none(paths: Iterable[Path]) -> Iterator[list[Path]]:
    with ExitStack() as stack:
        yield [stack.enter_context(replacing(path)) for path in paths]
