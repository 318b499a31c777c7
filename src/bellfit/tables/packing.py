"""Unpacking gzip, bzip2, xz and zip, within a limit."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from bellfit.base.errors import InputError, LimitError
from bellfit.tables.folders import is_document, is_marker

MAX_UNPACKED_BYTES = 2**32
TRUSTED_BYTES = 2**26  # So much is unpacked into memory before the whole size is known.

_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}


def unpacked(raw: bytes, name: str) -> bytes:
    """Return the table in a packed file, and any other file as it is."""
    if opener := next((opener for start, opener in _OPENERS.items() if re.match(start, raw)), None):
        with opener(io.BytesIO(raw)) as stream:
            raw = stream.read(TRUSTED_BYTES)
            if stream.read(1):
                _check_size(stream.seek(MAX_UNPACKED_BYTES + 1), name)  # Seeking unpacks, and keeps nothing.
                stream.seek(0)
                raw = stream.read()
            _check_size(len(raw), name)
    return _only_table(raw, name) if raw.startswith(b"PK\x03\x04") else raw


def open_zip(raw: bytes, name: str) -> zipfile.ZipFile:
    """Open an archive within the limit. No member yields more than the size that it states."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw))
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InputError(f"Cannot read {name} as a workbook or a zip file: {error}. Save it again.") from error
    _check_size(sum(member.file_size for member in archive.infolist()), name)
    return archive


def read_member(archive: zipfile.ZipFile, member: str, name: str) -> bytes:
    try:
        with archive.open(member) as file:
            return file.read(archive.getinfo(member).file_size + 1)
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot unpack {name}: {error}. Save it again, without a password.") from error


def _only_table(raw: bytes, name: str) -> bytes:
    with open_zip(raw, name) as archive:
        if _WORKBOOK_PARTS.intersection(archive.namelist()):
            return raw
        paths = {member: PurePosixPath(member) for member in archive.namelist() if not member.endswith("/")}
        tables = [member for member, path in paths.items() if not (is_marker(path) or is_document(path))]
        if len(tables) != 1:
            raise InputError(
                f"{name} holds {len(tables)} tables, {tables[:20]}. Unpack it, and name a file or a folder."
            )
        return read_member(archive, tables[0], name)


def _check_size(size: int, name: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise LimitError(f"{name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save it as Parquet.")
