"""A large log, dealt into parts that each hold a random sample of whole episodes under one schema."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Ints
from bellfit.base.cluster import Kept, Workers
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress, silent
from bellfit.logs.fingerprints import hash_labels, mix, row_fingerprints
from bellfit.logs.log import ENDED, Log
from bellfit.logs.roles import Roles
from bellfit.logs.schema import Label, Schema
from bellfit.logs.transitions import Settings, log_of
from bellfit.tables.chunks import Chunk, Chunks, Rows
from bellfit.tables.table import InputTable, shown

_FAN = 64  # A job deals its rows into at most so many hands, or the jobs would grow with the square of the parts.
_HAND = " part"


@dataclass(frozen=True, eq=False)
class Part:
    """What the client knows of a part."""

    log: Kept
    transitions: int
    fingerprints: Ints
    group: Ints

    @property
    def episodes(self) -> int:
        return len(self.fingerprints)


@dataclass(frozen=True, eq=False)
class Parts:
    workers: Workers
    parts: list[Part]
    extremes: Log  # the episodes with the least and greatest rewards, and the longest
    roles: Roles

    @cached_property
    def pilot(self) -> Log:
        """The first part, in this process."""
        return replace(next(self.workers.map(_itself, self.logs[:1])), fingerprints=self.parts[0].fingerprints)

    @property
    def logs(self) -> list[Kept]:
        return [part.log for part in self.parts]

    @property
    def episodes(self) -> int:
        return sum(part.episodes for part in self.parts)

    @property
    def transitions(self) -> int:
        return sum(part.transitions for part in self.parts)

    @property
    def fingerprints(self) -> Ints:
        return np.concatenate([part.fingerprints for part in self.parts])

    def changed(self, change: Callable[[Log], Log]) -> "Parts":
        """Apply to every part a change that keeps its episodes."""
        logs = self.workers.keep(change, self.logs)
        sizes = (measures[0] for measures in self.workers.map(_measures, logs))
        parts = [
            replace(part, log=log, transitions=size) for part, log, size in zip(self.parts, logs, sizes, strict=True)
        ]
        return replace(self, parts=parts)

    def select(self, keep: Sequence[Bools]) -> "Parts":
        """Return the episodes that each part's mask keeps."""
        chosen = []
        for part, own in zip(self.parts, keep, strict=True):
            if own.all():
                chosen.append(part)
            elif own.any():
                (log,) = self.workers.keep(Log.select, [part.log], [own])
                transitions, _, group = next(self.workers.map(_measures, [log]))
                chosen.append(Part(log, transitions, part.fingerprints[own], group))
        return replace(self, parts=chosen)


def _itself(log: Log) -> Log:
    return log


def _measures(log: Log) -> tuple[int, Ints, Ints]:
    return log.transitions, log.fingerprints, log.group


def read_parts(chunks: Chunks, settings: Settings, workers: Workers, progress: Progress = silent) -> Parts:
    """Read and check every row, where the workers are."""
    progress("bringing episodes together", 0, 1)
    count = -(-chunks.rows // chunks.part_rows)
    numbered = list(enumerate(chunks.chunks))
    ends = accumulate(chunk.rows for chunk in chunks.chunks)  # Small files share a job.
    batches = groupby(zip(ends, numbered, strict=True), lambda entry: (entry[0] - 1) // chunks.part_rows)
    jobs = [tuple((end - chunk.rows, number, chunk) for end, (number, chunk) in batch) for _, batch in batches]
    as_table = partial(_as_table, chunks.name, chunks.origins)
    hands = _deal(workers, partial(_marked, as_table, settings, count), jobs, range(count))

    sizes = list(workers.map(_height, hands))
    hands = [hand for hand, size in zip(hands, sizes, strict=True) if size]
    survey = partial(_survey, as_table, settings)
    schema, roles, notes = next(workers.map(survey, hands[:1], [()]))
    while True:  # A part may hold a label that the first lacks. Then all are read again, knowing it.
        logs = workers.keep(partial(_part_log, as_table, settings, roles, schema), hands)
        measured, extremes, widest = [], list[Log](), schema
        for done, (measures, own) in enumerate(workers.map(_outline, logs)):
            progress("reading", done, len(logs))
            measured.append(measures)
            widest = widest.widened(own.schema, roles.categorical, roles.action)
            extremes = [_extremes(_joined([*extremes, own]))] if widest == schema else []
        if widest == schema:
            break
        if widest.actions != schema.actions:  # The actions decide which `allowed_` columns are no state.
            widest, roles, notes = next(workers.map(survey, hands[:1], [widest.actions]))
        schema = widest
    if roles.group and roles.episode not in (None, roles.group):
        _refuse_split_episodes(workers.map(partial(_episode_hashes, as_table, roles), hands), roles, chunks.name)

    parts = [Part(log, *measures) for log, measures in zip(logs, measured, strict=True)]
    if not extremes[0].labelled:  # Identical rows in different parts must be told apart too.
        prints = row_fingerprints(np.concatenate([part.fingerprints for part in parts]))
        starts = np.cumsum([part.episodes for part in parts[:-1]])
        parts = [replace(part, fingerprints=own) for part, own in zip(parts, np.split(prints, starts), strict=True)]
    note = f"The log is large, so it is read in {len(parts):,} parts, each a random sample of its episodes."
    note += " The first decided which columns are state, and any counts in the notes above are its own." * bool(notes)
    return Parts(workers, parts, replace(extremes[0], notes=(*chunks.notes, *notes, note)), roles)


AsTable = Callable[[list[Rows]], InputTable]


def _as_table(name: str, origins: list[str], hand: list[Rows]) -> InputTable:
    rows = Rows.stacked(hand)
    return replace(rows, frame=rows.frame.drop(_HAND, strict=False)).table(name, origins)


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
        hand = pl.Series(_HAND, mix(keys) % np.uint64(count), pl.Int32)
        marked.append(replace(rows, frame=rows.frame.with_columns(hand)))
    return Rows.stacked(marked)


def _deal(workers: Workers, load: Callable[[Any], Rows], jobs: list[Any], parts: range) -> list[list[Kept]]:
    """Return each part's rows, in the order of the files."""
    size = -(-len(parts) // _FAN)
    shares = [parts[start : start + size] for start in range(0, len(parts), size)]
    dealt = workers.keep_each(partial(_split, load, shares), len(shares), jobs)
    hands = []
    for share in shares:
        own = [job.pop(0) for job in dealt]
        batches = [own[start : start + len(shares)] for start in range(0, len(own), len(shares))]
        hands += [own] if len(share) == 1 else _deal(workers, Rows.stacked, batches, share)
    return hands


def _split(load: Callable[[Any], Rows], shares: list[range], job: Any) -> list[Rows]:
    rows = load(job)
    key = ((pl.col(_HAND) - shares[0].start) // len(shares[0])).alias(" share")
    found = rows.frame.with_columns(key).partition_by(" share", as_dict=True, include_key=False)
    return [replace(rows, frame=found.get((index,), rows.frame.clear())) for index in range(len(shares))]


def _height(hand: list[Rows]) -> int:
    return sum(rows.frame.height for rows in hand)


def _survey(
    as_table: AsTable, settings: Settings, hand: list[Rows], actions: tuple[Label, ...]
) -> tuple[Schema, Roles, tuple[str, ...]]:
    log, roles = log_of(as_table(hand), settings, known_actions=actions)
    return log.schema, roles, tuple(note for note in log.notes if not note.startswith("The log is a single episode"))


def _part_log(as_table: AsTable, settings: Settings, roles: Roles, schema: Schema, hand: list[Rows]) -> Log:
    return log_of(as_table(hand), settings, (schema, roles))[0]


def _episode_hashes(as_table: AsTable, roles: Roles, hand: list[Rows]) -> Ints:
    return as_table(hand).labels(str(roles.episode)).unique().cast(pl.String).hash().to_numpy()


def _refuse_split_episodes(hashes: Iterable[Ints], roles: Roles, source: str) -> None:
    if pl.Series(np.concatenate(list(hashes))).is_duplicated().any():
        raise InputError(
            f"{source}: column {shown(roles.group)} changes within an episode. An episode lies in one group: correct "
            "the cells, or name another --group."
        )


def _outline(log: Log) -> tuple[tuple[int, Ints, Ints], Log]:
    return _measures(log), _extremes(log)


def _extremes(log: Log) -> Log:
    def episodes() -> Iterator[int]:
        yield int(np.bincount(log.episode).argmax())
        for rows in (log.terminated, ~log.terminated):
            if rows.any():
                yield from log.episode[rows][[log.reward[rows].argmin(), log.reward[rows].argmax()]]

    bare = replace(
        log,
        allowed=None,
        propensity=None,
        extras=pl.DataFrame(),
        cut_off=log.cut_off[:0],
        group=np.arange(log.episodes),
    )
    return bare.select(np.isin(np.arange(log.episodes), list(episodes())))


def _joined(logs: list[Log]) -> Log:
    """Put logs that `_extremes` made end to end."""
    points = np.cumsum([0, *(len(log.states) for log in logs)])
    episodes = np.cumsum([0, *(log.episodes for log in logs)])

    def shifted(name: str, offsets: Ints) -> Ints:
        arrays = (getattr(log, name) for log in logs)
        return np.concatenate([own + offset * (own != ENDED) for own, offset in zip(arrays, offsets, strict=False)])

    plain = ("states", "taken", "reward", "fingerprints")
    fields = {name: np.concatenate([getattr(log, name) for log in logs]) for name in plain}
    fields |= {name: shifted(name, points) for name in ("point", "next_point", "starts")}
    fields |= {name: shifted(name, episodes) for name in ("point_episode", "group")}
    return replace(logs[0], **fields)  # type: ignore[arg-type]
