"""One long record, or a few. Contiguous blocks stand in for episodes, as in the method of batch means."""

from dataclasses import replace

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.logs.fingerprints import mix
from bellfit.logs.log import ENDED, Log

FEW_RECORDS = 14
_MIN_LENGTH = 100  # rows of a record
_BLOCKS = (15, 40)  # at least and at most
_MIN_BLOCK = 20  # rows
_MEMORIES = 8  # A block lasts so many autocorrelation times, if the log is long enough.


def is_few_long_records(log: Log) -> bool:
    is_long = log.transitions >= max(_MIN_LENGTH * log.episodes, _BLOCKS[0] * _MIN_BLOCK)
    return log.episodes == log.groups < FEW_RECORDS and is_long and log.horizon is None


def _autocorrelation_time(series: Floats) -> float:
    """Return the longest among the columns, as for a first-order autoregression."""
    centred = np.nan_to_num(series - np.nanmean(series, axis=0))
    correlation = (centred[1:] * centred[:-1]).sum(axis=0) / np.maximum((centred**2).sum(axis=0), 1e-300)
    return float(((1 + correlation) / (1 - correlation)).max())


def in_blocks(log: Log) -> Log:
    """Return the log with blocks as its episodes, and with every logged state as a start."""
    memory = _autocorrelation_time(np.column_stack([log.reward, log.action]))
    blocks = np.clip(log.transitions // max(_MEMORIES * memory, _MIN_BLOCK), *_BLOCKS)
    length = int(np.ceil(log.transitions / blocks))
    lengths = np.bincount(log.episode)[log.episode]
    piece = log.step * np.maximum(lengths // length, 1) // lengths
    is_first = (np.diff(piece, prepend=-1) != 0) | (log.step == 0)
    block = np.cumsum(is_first) - 1

    # Each block gets a copy of the point that its last row leads to.
    is_cut = np.roll(is_first, -1) & ~log.terminated
    rows = np.arange(log.transitions)
    next_point = np.where(log.terminated, ENDED, rows + 1)
    next_point[is_cut] = log.transitions + np.arange(np.count_nonzero(is_cut))
    note = (
        f"The log has {log.episodes} long record{'s' * (log.episodes > 1)}, so values are averaged over the logged "
        f"states, and {block[-1] + 1} blocks of consecutive rows stand in for episodes."
    )
    return replace(
        log.with_points(np.append(log.point, log.next_point[is_cut])),
        has_starts=False,
        notes=(*log.notes, note),
        point_episode=np.append(block, block[is_cut]),
        point=rows,
        next_point=next_point,
        starts=rows[is_first],
        group=block[is_first],
        fingerprints=mix(log.fingerprints[log.episode[is_first]] + mix(piece[is_first])),
        labels=None if log.labels is None else log.labels[log.episode[is_first]],
        cut_off=log.cut_off[:0],
        position=(log.step / lengths),
    )
