"""A large log, shuffled into parts that each hold a random sample of whole episodes under one schema."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import polars as pl

from bellfit.base.arrays import Ints
from bellfit.base.cluster import Kept, Workers
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress, silent
from bellfit.logs.dataset import Dataset, Part, describe
from bellfit.logs.fingerprints import hash_labels, mix, row_fingerprints
from bellfit.logs.log import Log
from bellfit.logs.roles import Roles
from bellfit.logs.schema import Label, Schema
from bellfit.logs.transitions import Settings, log_of
from bellfit.tables.chunks import Chunk, Chunks, Rows
from bellfit.tables.table import InputTable, shown

_FAN = 64  # A job splits its rows into at most so many buckets, or the jobs would grow with the square of the parts.
_BUCKET = " part"


def read_parts(chunks: Chunks, settings: Settings, workers: Workers, progress: Progress = silent) -> Dataset:
    """Read and check every row, where the workers are."""
    progress("bringing episodes together", 0, 1)
    count = -(-chunks.rows // chunks.part_rows)
    numbered = list(enumerate(chunks.chunks))
    ends = accumulate(chunk.rows for chunk in chunks.chunks)  # Small files share a job.
    batches = groupby(zip(ends, numbered, strict=True), lambda entry: (entry[0] - 1) // chunks.part_rows)
    jobs = [tuple((end - chunk.rows, number, chunk) for end, (number, chunk) in batch) for _, batch in batches]
    as_table = partial(_as_table, chunks.name, chunks.origins)
    buckets = _shuffle(workers, partial(_marked, as_table, settings, count), jobs, range(count))

    sizes = list(workers.map(_height, buckets))
    buckets = [bucket for bucket, size in zip(buckets, sizes, strict=True) if size]
    survey = partial(_survey, as_table, settings)
    schema, roles, notes = next(workers.map(survey, buckets[:1], [()]))
    while True:  # A part may hold a label that the first lacks. Then all are read again, knowing it.
        logs = workers.keep(partial(_part_log, as_table, settings, roles, schema), buckets)
        described = []
        widest = schema
        for done, description in enumerate(workers.map(describe, logs)):
            progress("reading", done, len(logs))
            described.append(description)
            widest = widest.widened(description[0].schema, roles.categorical, roles.action)
        if widest == schema:
            break
        if widest.actions != schema.actions:  # The actions decide which `allowed_` columns are no state.
            widest, roles, notes = next(workers.map(survey, buckets[:1], [widest.actions]))
        schema = widest
    if roles.group and roles.episode not in (None, roles.group):
        _refuse_split_episodes(workers.map(partial(_episode_hashes, as_table, roles), buckets), roles, chunks.name)

    parts = [Part(log, *description) for log, description in zip(logs, described, strict=True)]
    if roles.episode is None:  # Identical rows in different parts must be told apart too.
        prints = row_fingerprints(np.concatenate([part.fingerprints for part in parts]))
        starts = np.cumsum([len(part.group) for part in parts[:-1]])
        parts = [replace(part, fingerprints=own) for part, own in zip(parts, np.split(prints, starts), strict=True)]
    note = f"The log is large, so it is read in {len(parts):,} parts, each a random sample of its episodes."
    note += " The first decided which columns are state, and any counts in the notes above are its own." * bool(notes)
    return Dataset(parts, (*chunks.notes, *notes, note), workers, workers)


AsTable = Callable[[list[Rows]], InputTable]


def _as_table(name: str, origins: list[str], bucket: list[Rows]) -> InputTable:
    rows = Rows.stacked(bucket)
    return replace(rows, frame=rows.frame.drop(_BUCKET, strict=False)).table(name, origins)


def _marked(as_table: AsTable, settings: Settings, count: int, batch: tuple[tuple[int, int, Chunk], ...]) -> Rows:
    """Read chunks, and note each row's part: by its group's or episode's label, whatever the files' order."""
    marked = []
    for start, number, chunk in batch:
        rows = chunk.read(number)
        table = as_table([rows])
        roles = settings.roles(table, [])
        if column := roles.group or roles.episode:
            keys = hash_labels(table.labels(column, allow_empty=True))
        else:
            keys = start + np.arange(table.rows)
        bucket = pl.Series(_BUCKET, mix(keys) % np.uint64(count), pl.Int32)
        marked.append(replace(rows, frame=rows.frame.with_columns(bucket)))
    return Rows.stacked(marked)


def _shuffle(workers: Workers, load: Callable[[Any], Rows], jobs: list[Any], parts: range) -> list[list[Kept]]:
    """Return each part's rows, in the order of the files."""
    size = -(-len(parts) // _FAN)
    shares = [parts[start : start + size] for start in range(0, len(parts), size)]
    pieces = workers.keep_each(partial(_split, load, shares), len(shares), jobs)
    buckets = []
    for share in shares:
        own = [job.pop(0) for job in pieces]
        batches = [own[start : start + len(shares)] for start in range(0, len(own), len(shares))]
        buckets += [own] if len(share) == 1 else _shuffle(workers, Rows.stacked, batches, share)
    return buckets


def _split(load: Callable[[Any], Rows], shares: list[range], job: Any) -> list[Rows]:
    rows = load(job)
    key = ((pl.col(_BUCKET) - shares[0].start) // len(shares[0])).alias(" share")
    found = rows.frame.with_columns(key).partition_by(" share", as_dict=True, include_key=False)
    return [replace(rows, frame=found.get((index,), rows.frame.clear())) for index in range(len(shares))]


def _height(bucket: list[Rows]) -> int:
    return sum(rows.frame.height for rows in bucket)


def _survey(
    as_table: AsTable, settings: Settings, bucket: list[Rows], actions: tuple[Label, ...]
) -> tuple[Schema, Roles, tuple[str, ...]]:
    log, roles = log_of(as_table(bucket), settings, known_actions=actions)
    return log.schema, roles, tuple(note for note in log.notes if not note.startswith("The log is a single episode"))


def _part_log(as_table: AsTable, settings: Settings, roles: Roles, schema: Schema, bucket: list[Rows]) -> Log:
    return log_of(as_table(bucket), settings, (schema, roles))[0]


def _episode_hashes(as_table: AsTable, roles: Roles, bucket: list[Rows]) -> Ints:
    return as_table(bucket).labels(str(roles.episode)).unique().cast(pl.String).hash().to_numpy()


def _refuse_split_episodes(hashes: Iterable[Ints], roles: Roles, source: str) -> None:
    if pl.Series(np.concatenate(list(hashes))).is_duplicated().any():
        raise InputError(
            f"{source}: column {shown(roles.group)} changes within an episode. An episode lies in one group: correct "
            "the cells, or name another --group."
        )
