"""Writing files whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

from bellfit.base.errors import InputError

PathLike = str | os.PathLike[str]


def write_whole(contents: Mapping[Path, bytes]) -> None:
    """Write each file beside its place, and move them in only once all are on disk."""
    drafts = {path: path.with_name(f".{secrets.token_hex(8)}.partial") for path in contents}
    try:
        for path, draft in drafts.items():
            if path.is_dir():
                raise InputError(f"{path} is a folder. Give the name of a file to write.")
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Free some space, or choose another place.") from error
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()


def refuse_overwriting(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Raise if an output would replace one of the inputs, under any of its names."""
    sources = [Path(path) for path in inputs if path is not None and os.path.lexists(path)]
    for output in outputs:
        if output is not None and Path(output).exists() and any(Path(output).samefile(path) for path in sources):
            raise InputError(f"{output} is an input, and writing there would destroy it. Choose another output.")
