"""Which files a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import unquote

from bellfit.base.errors import InputError
from bellfit.base.files import PathLike, refuse_url
from bellfit.base.outputs import author_of

# What operating systems, spreadsheets, Spark and Hadoop keep beside the data.
_MARKER = re.compile(
    r"\..*|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini|.*_\$folder\$"
    r"|_(SUCCESS|metadata|common_metadata|temporary|started_\d+|committed_\w+)"
)
_DOCUMENT = re.compile(
    r"(?i)(readme|licen[cs]e|changelog)(\.txt)?|.*\.(md|rst|html?|pdf|docx?|png|jpe?g|svg|py|ipynb|r|sql|ya?ml|bellfit)"
)
# Each keeps removed files beside the live ones, and only its own log tells them apart.
_TABLE_FORMATS = {
    "_delta_log": "a Delta table. Read it with polars.read_delta",
    "metadata/*.metadata.json*": "an Iceberg table. Read it with polars.scan_iceberg",
    ".hoodie": "a Hudi table. Read it with its own library",
    "_spark_metadata": "the output of a Spark stream. Read it with Spark",
}


@dataclass(frozen=True)
class Listing:
    files: list[Path]
    root: Path  # above the folders that name partitions
    notes: tuple[str, ...] = ()

    def partition(self, file: Path) -> tuple[tuple[str, str], ...]:
        """Return the columns that folders such as region=north give to a file's rows."""
        folders = (folder.partition("=") for folder in file.parent.parts[len(self.root.parts) :])
        return tuple((key, unquote(text)) for key, _, text in folders if text)


def is_marker(path: PurePath) -> bool:
    return any(map(_MARKER.fullmatch, path.parts))


def is_document(path: PurePath) -> bool:
    return bool(_DOCUMENT.fullmatch(path.name))


def list_files(source: PathLike) -> Listing:
    """Return the files below a folder or those that a glob matches, with part-2 before part-10.

    Whatever is not plainly something else counts as data, so that reading it either works or names it.
    """
    refuse_url(source)
    path = Path(source)
    if os.path.isdir(path) and str(path) != "-":  # noqa: PTH112 (Path.is_dir raises on some names)
        root = path
        matches = [path]
    elif os.path.lexists(path) or not re.search(r"[*?\[]", str(path)):
        return Listing([path], path)
    else:
        root = Path(re.split(r"[^/]*[*?\[]", path.as_posix())[0])
        matches = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 (the pattern may be absolute)
    found = {file for match in matches for file in _below(match) if not is_marker(file.relative_to(root))}
    for folder in sorted({folder for file in found for folder in Path(os.path.abspath(file)).parents}):  # noqa: PTH100
        _refuse_table_format(folder)
    ordered = sorted(found, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(file)), file))
    others = {file for file in ordered if _holds_no_table(file)}
    if not (files := [file for file in ordered if file not in others]):
        raise InputError(f"{path} holds no Parquet, CSV or other table. Check the name.")
    names = [str(file.relative_to(root)) for file in ordered if file in others]
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return Listing(files, root, (f"Left out, as no table: {', '.join(names[:20])}{more}.",) if names else ())


def _below(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if not os.path.isdir(path):  # noqa: PTH112
        yield path
    elif (real := path.resolve()) not in above:  # A link may lead back up.
        try:
            entries = [entry for entry in path.iterdir() if not _MARKER.fullmatch(entry.name)]
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Allow reading it, or move it away.") from error
        for entry in entries:
            yield from _below(entry, (*above, real))


def _holds_no_table(file: Path) -> bool:
    if is_document(file) or (file.is_file() and not file.stat().st_size):
        return True
    return file.name in ("result.json", "diagnosis.json", "claims.json") and author_of(file) is not None


def _refuse_table_format(folder: Path) -> None:
    for pattern, kind in _TABLE_FORMATS.items():
        if glob.glob(pattern, root_dir=folder):  # noqa: PTH207 (it skips what may not be read)
            raise InputError(
                f"{folder} is {kind}, and give the frame or save it as Parquet. Its files hold old rows too."
            )
