"""bellfit's files: one safetensors file that holds arrays, JSON metadata, a format version and a checksum."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from bellfit.base.errors import InputError
from bellfit.base.files import PathLike, refuse_url

FORMAT_VERSIONS = {"policy": 2, "plan": 1}

Arrays = Mapping[str, NDArray[Any]]
Migration = Callable[[dict[str, Any]], dict[str, Any]]


def archive_bytes(kind: str, metadata: Mapping[str, Any], arrays: Arrays) -> bytes:
    """Return the file's bytes. The same content gives the same bytes."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}  # Any other order is garbled.
    header = {"kind": kind, "format_version": FORMAT_VERSIONS[kind], "content": metadata}
    header["checksum"] = _checksum(json.loads(json.dumps(metadata)), arrays)
    return safetensors.numpy.save(arrays, {"bellfit": json.dumps(header, sort_keys=True)})


def read_archive(
    path: PathLike, kind: str, migrations: Sequence[Migration] = ()
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the metadata and the arrays. Reading runs no code. The first migration leads on from format 1."""
    refuse_url(path)
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Give the path of a saved {kind}.")
    damaged = InputError(f"{path} is damaged, or is not a bellfit {kind} file. Copy it again, or make it anew.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["bellfit"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)
        version = header["format_version"]
        newer = header.get("kind", kind) == kind and version > FORMAT_VERSIONS[kind]
        intact = newer or (header["kind"] == kind and header["checksum"] == _checksum(header["content"], arrays))
        content = header.get("content")
        for migration in migrations[version - 1 :] if intact else ():
            content = migration(content)
    except (safetensors.SafetensorError, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise damaged from error
    if newer:
        raise InputError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSIONS[kind]} "
            "that this bellfit reads. Upgrade bellfit."
        )
    if not intact:
        raise damaged
    return content, arrays


def _checksum(metadata: Any, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
