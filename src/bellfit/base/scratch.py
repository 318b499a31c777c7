"""Temporary files and folders, which must go even if a signal ends the process."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_in_use: set[Path] = set()


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """Remove whatever is at the path when the block ends."""
    _in_use.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _in_use.discard(path)


def remove_scratch() -> None:
    """Remove all at once, where there is no time to leave the blocks."""
    for path in _in_use.copy():
        _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
