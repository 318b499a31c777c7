"""Writing files whole or not at all."""

import os
import re
import secrets
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from bellfit.base.errors import InputError
from bellfit.base.scratch import scratch

PathLike = str | os.PathLike[str]
Content = bytes | Callable[[IO[bytes]], object]
"""A file's bytes, or a function that writes them."""

_URL = re.compile(r"[A-Za-z][A-Za-z\d+.-]+:[/\\]")  # Path has made one slash of two. One letter is a drive.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


def refuse_url(path: PathLike) -> None:
    if _URL.match(name := os.fspath(path)):
        url = re.sub(r":[/\\]+", "://", name, count=1)
        raise InputError(f"{url} is a URL, and bellfit takes only local paths. Copy the data here, or mount the store.")


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device or an open descriptor, which must be written into and not replaced."""
    return str(path).startswith(_DESCRIPTORS) or (path.exists() and not path.is_file() and not path.is_dir())


def write_whole(contents: Mapping[Path, Content]) -> None:
    """Write each file beside its place, and move them in only once all are on disk.

    A link is followed, and a file keeps its permissions.
    """
    drafts = {}
    with ExitStack() as cleanup:
        try:
            for path, content in contents.items():
                refuse_url(path)
                if path.is_dir():
                    raise InputError(f"{path} is a folder. Give the name of a file to write.")
                if not is_stream(path):
                    target = Path(os.path.realpath(path))
                    draft = cleanup.enter_context(scratch(target.with_name(f".{secrets.token_hex(8)}.partial")))
                    _write_draft(draft, target, content)
                    drafts[path] = (draft, target)
            for path, content in contents.items():
                if path in drafts:
                    Path.replace(*drafts[path])
                else:
                    with path.open("ab") as stream:
                        _write(stream, content)
        except BrokenPipeError:
            raise
        except OSError as error:
            reason = error.strerror or error
            raise InputError(f"Cannot write {path}: {reason}. Free some space, or choose another place.") from error


def _write_draft(draft: Path, target: Path, content: Content) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    earlier = target.stat() if os.path.lexists(target) else None
    if earlier and not os.access(target, os.W_OK):
        raise InputError(f"{target} is read-only. Allow writing to it, or choose another place.")
    mode = 0o600 if earlier else 0o666  # A private file's new content is never open to others.
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        _write(file, content)
        file.flush()
        os.fsync(file.fileno())
    if earlier:
        if hasattr(os, "chown"):
            with suppress(OSError):  # Only some users may give a file away.
                os.chown(draft, -1, earlier.st_gid)
                os.chown(draft, earlier.st_uid, -1)
        with suppress(PermissionError):  # Some file systems have no modes.
            draft.chmod(stat.S_IMODE(earlier.st_mode))


def _write(file: IO[bytes], content: Content) -> None:
    if callable(content):
        content(file)
    else:
        file.write(content)


def refuse_overwriting(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Raise if an output would replace one of the inputs, under any of its names."""
    sources = [Path(path) for path in inputs if path is not None and os.path.exists(path)]  # noqa: PTH110 (long names)
    for output in filter(None, outputs):
        refuse_url(output)
        if Path(output).is_file() and any(Path(output).samefile(path) for path in sources):
            raise InputError(f"{output} is an input, and writing there would destroy it. Choose another output.")
