"""Hashes of episodes that stay the same across releases, file formats and orders of rows.

Policy files store them, so no constant here may ever change.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import polars as pl

from bellfit.base.arrays import Floats, Ints
from bellfit.logs.labels import factorize
from bellfit.logs.order import Order
from bellfit.tables import cells
from bellfit.tables.table import InputTable

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DROPPED_BITS = 29  # Numbers are rounded to single precision, since workbooks and float32 files lose digits.
_BLOCK = 2**16


def mix(words: Ints) -> Ints:
    """Scramble 64-bit words, with the finaliser of SplitMix64."""
    mixed = words.astype(np.uint64)
    for start in range(0, len(mixed), _BLOCK):
        block = mixed[start : start + _BLOCK]
        block += _GOLDEN
        block ^= block >> 30
        block *= np.uint64(0xBF58476D1CE4E5B9)
        block ^= block >> 27
        block *= np.uint64(0x94D049BB133111EB)
        block ^= block >> 31
    return mixed


def hash_numbers(numbers: Floats) -> Ints:
    """Hash numbers by their leading digits. NaN gives 0."""
    bits = (numbers + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
    bits += 1 << (_DROPPED_BITS - 1)
    bits >>= _DROPPED_BITS
    hashes = mix(bits)
    hashes[np.isnan(numbers)] = 0
    return hashes


def _hash_text(text: pl.Series) -> Ints:
    hashes = np.empty(len(text), dtype=np.uint64)
    for start in range(0, len(text), _BLOCK):
        block = text.slice(start, _BLOCK) + "\0"
        lengths = block.str.len_bytes().to_numpy().astype(np.int64)
        offsets = np.cumsum(lengths) - lengths
        octets = np.frombuffer(block.str.join("").item().encode(), dtype=np.uint8)
        places = np.arange(len(octets)) - np.repeat(offsets, lengths)
        hashes[start : start + _BLOCK] = np.add.reduceat(mix(places * 256 + octets), offsets)
    return hashes


def hash_labels(labels: pl.Series) -> Ints:
    """Hash each label on its own: 5, 5.0 and "5" agree, whatever the other labels are. An empty cell gives 0."""
    if labels.dtype == pl.String:
        distinct, codes = factorize(labels)
        hashes = _hash_text(distinct.str.normalize("NFKC").str.to_lowercase())
        integers, fractions = (distinct.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64))
        is_integer = (integers.cast(pl.String) == distinct).fill_null(False).to_numpy()
        is_fraction = distinct.str.contains(r"^-?\d+\.\d+$").to_numpy()
        hashes[is_integer] = hash_labels(integers.filter(is_integer))
        hashes[is_fraction] = hash_labels(fractions.filter(is_fraction))
        return np.append(hashes, np.uint64(0))[codes]
    numbers = labels.cast(pl.Float64).to_numpy()
    hashes = hash_numbers(numbers)
    is_long = (np.abs(numbers) >= 2**24) & (np.abs(numbers) < 2**63) & (numbers == np.floor(numbers))
    hashes[is_long] = mix(labels.filter(is_long).cast(pl.Int64).to_numpy())  # Identifiers need every digit.
    return hashes


def episode_fingerprints(order: Order, labels: pl.Series, actions: pl.Series, taken: Ints, reward: Floats) -> Ints:
    """Hash each episode's label with its actions and rewards, in their order."""
    rows = hash_numbers(reward)
    rows += mix(order.position)
    rows = mix(rows)
    rows += np.append(hash_labels(actions), np.uint64(0))[taken]
    return mix(mix(hash_labels(labels)) + np.add.reduceat(mix(rows), order.starts))


def _content(table: InputTable, column: str) -> pl.Series:
    """Return a column as times, numbers or else labels, so that the way it is written does not count."""
    values = table.parse(lambda values: values, column)
    if (times := cells.readings_as_times(values)) and times[0].count() == values.count():
        return times[0]
    with suppress(cells.BadCell):
        cells.as_numbers(values.head(cells.GLANCE), lambda mark: ".")
        return cells.as_numbers(values, table.decimal_mark)
    return table.labels(column, allow_empty=True)


def row_hashes(table: InputTable, columns: Iterable[str]) -> Ints:
    """Hash each row's content, whatever the order of the columns."""
    total = np.zeros(table.rows, dtype=np.uint64)
    for column in columns:
        hashes = hash_labels(_content(table, column))
        name = _hash_text(pl.Series([cells.fold(column)]))
        total += np.where(hashes == 0, hashes, mix(hashes + name))
    return total


def row_fingerprints(hashes: Ints) -> Ints:
    """Tell identical rows apart by how many came before."""
    occurrence = pl.DataFrame({"hash": hashes}).select(pl.int_range(pl.len()).over("hash")).to_series().to_numpy()
    return mix(hashes + mix(occurrence))
