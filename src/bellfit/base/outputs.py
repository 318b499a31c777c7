"""The files that a command names itself inside a folder. Of those, it may replace only its own earlier output.

Each command writes one JSON file beside its others, and the keys of that file show whose they all are.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from bellfit.base.errors import InputError
from bellfit.base.files import PathLike, refuse_overwriting, write_whole

# The first command whose keys are all there wrote the file.
_KEYS = {
    "diagnose": {"findings", "problems", "summary"},
    "compare": {"policies", "baseline", "best"},
    "evaluate": {"value", "logged_value", "verdict"},  # or learn
    "explore": {"final_return", "returns", "method"},
    "plan": {"env", "theta", "expert_queries"},
    "solve": {"start_value", "error_bound", "policy"},
    "bandit": {"reservoir", "pulls", "learners"},
    "reproduce": {"claims", "skipped"},
}
_MARKS = {".html": "· bellfit</title>".encode(), ".bellfit": b'"bellfit"'}
_MARK_REACH = 2**16  # bytes


def author_of(record: Path) -> str | None:
    """Return the command that wrote a JSON file, or None if bellfit did not."""
    try:
        fields = json.loads(record.read_bytes()) if record.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    author = next((command for command, keys in _KEYS.items() if keys <= fields.keys()), None)
    if author == "evaluate" and fields.get("learned", fields.get("details", {}).get("candidates")):
        return "learn"  # A result of version 0.1.0 shows this only by its candidates.
    return author


def check_outputs(
    command: str, folder: PathLike | None, names: Iterable[str], inputs: Iterable[PathLike | None] = ()
) -> None:
    """Raise unless the command may write these files. Call this before the work, so that none is wasted."""
    if folder is None:
        return
    paths = [Path(folder, name) for name in names]
    refuse_overwriting(inputs, paths)
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder} is a file. Give the name of a folder.")
    _refuse_foreign(command, _record(paths), paths)


def save_outputs(command: str, folder: PathLike, files: Mapping[str, bytes]) -> list[Path]:
    """Write a command's files whole, and return their paths."""
    contents = {Path(folder, name): content for name, content in files.items()}
    record = _record(contents)
    changed = [path for path, content in contents.items() if not holds(path, content)]
    _refuse_foreign(command, record, changed)
    write_whole({record: contents[record]} | contents)  # The record goes first, so a crash orphans no file.
    return list(contents)


def holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _record(paths: Iterable[Path]) -> Path:
    return next(path for path in paths if path.suffix == ".json")


def _refuse_foreign(command: str, record: Path, paths: Iterable[Path]) -> None:
    author = author_of(record)
    for path in paths:
        if path.is_file() and path.stat().st_size and not (author == command and _has_mark(path)):
            raise foreign_file(path, command, author if author != command else None)


def _has_mark(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARKS.get(path.suffix, b"") in file.read(_MARK_REACH)


def foreign_file(path: Path, command: str, author: str | None = None) -> InputError:
    owner = f" The folder holds the output of `{author}`." if author else ""
    return InputError(
        f"{path} is not an earlier output of `{command}`, and writing there would destroy it.{owner} Choose another "
        "folder, or remove the file."
    )
