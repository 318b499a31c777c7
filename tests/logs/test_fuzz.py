"""Whatever the input, the reader gives a sound log or a BellfitError."""

import io
import random

import numpy as np
import polars as pl
import pytest

from bellfit.base.errors import BellfitError
from bellfit.logs.log import ENDED
from bellfit.logs.read import read_log
from bellfit.logs.schema import Schema
from bellfit.tables.table import table_bytes

ROUNDS = 100
COLUMNS = {
    "episode": [1, 1, 1, 2, 2, 3],
    "step": [0, 1, 2, 0, 1, 0],
    "x": [0.5, 1.5, None, 2.5, 3.5, 0.5],
    "site": ["a", "b", "a", None, "b", "a"],
    "action": ["go", "stop", "go", "go", "stop", "go"],
    "reward": [1.0, 0.0, 2.0, -1.0, 3.0, 0.0],
    "terminated": [False, False, True, False, False, True],
}
NAMES = ["next_x", "next_site", "allowed_go", "next_allowed_go", "done", "truncated", "propensity", "id", "index", ""]
NAMES += ["X", "^x$", "*", "target_go", "timestamp", "next_step", "steps_taken"]
CELLS = [None, "", "NA", "a", "A", "1,5", "1,234", "(", "007", "-", "1e999", "2025-01-01", "01/02/2025", "9:30", "\0"]
CELLS += [True, "yes", 0, 1, -1, 2**63 - 1, -(2**63), 10**30, 0.5, 1e300, float("nan"), float("inf"), [1], [], {"k": 1}]
CELLS += ["\ud800", '"', "\n", b"\xff", np.datetime64("2025-01-01"), np.timedelta64(1, "D"), "9999-99-99", "1e5"]
OPTIONS = [{}, {"horizon": 1}, {"horizon": 3}, {"ends": "terminated"}, {"state": "x"}, {"group": "site"}]
OPTIONS += [
    {"categorical": "x,action"},
    {"ignore": "site"},
    {"ignore": "episode"},
    {"state": "step,site", "horizon": 4},
]


def check(source, options):
    """Return whether the source was read."""
    try:
        log = read_log(source, **options)
    except BellfitError:
        return False
    assert log.transitions and (log.action >= 0).all() and np.isfinite(log.reward).all()
    assert not np.isinf(log.states).any()
    assert ((log.next_point == ENDED) | (log.point_episode[log.next_point] == log.episode)).all()
    assert log.extras.width == 0 or log.extras.height == len(log.states)
    assert Schema.from_plain(log.schema.to_plain()) == log.schema.observed
    np.testing.assert_array_equal(log.schema.encode(log.schema.decode(log.states)), log.states)
    return True


def test_strange_cells_and_columns():
    rng, read = random.Random(0), 0
    for _ in range(3 * ROUNDS):
        columns = {name: list(cells) for name, cells in COLUMNS.items() if rng.random() < 0.95}
        for name in rng.sample(NAMES, rng.randrange(3)):
            columns[name] = list(rng.choice(list(COLUMNS.values())))
        for name in rng.sample(list(columns), rng.randrange(3)):
            if rng.random() < 0.5:
                columns[name][rng.randrange(6)] = rng.choice(CELLS)
            else:
                columns[name] = rng.choices(rng.sample(CELLS, 2), k=6)
        read += check(columns, rng.choice(OPTIONS))
    assert read > ROUNDS / 4


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "parquet", "xlsx"])
def test_damaged_files(tmp_path, suffix):
    frame, path, rng = pl.DataFrame(COLUMNS), tmp_path / f"log.{suffix}", random.Random(0)
    frame.write_excel(workbook := io.BytesIO())
    whole = workbook.getvalue() if suffix == "xlsx" else table_bytes(frame, path)
    path.write_bytes(whole)
    assert check(path, {})
    for _ in range(ROUNDS):
        content = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(content))
            patch = rng.choice([rng.randbytes(2), b"", *(bytes([mark]) for mark in b'",;\n\r\0 #')])
            content[start : start + rng.choice([0, len(patch), len(patch), 7])] = patch
        path.write_bytes(content)
        check(path, {})
