"""A tree's SQL gives, in two databases, the actions that `act` gives."""

import sqlite3
from dataclasses import replace
from datetime import date, datetime, time

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_logs import log_of

import bellfit
from bellfit.approx.decision_tree import Leaf, Split
from bellfit.approx.sample import Sample
from bellfit.approx.support import Support
from bellfit.logs.history import History, Recollection
from bellfit.policies.policy import Policy
from bellfit.policies.recalling import Layout

ROWS = 60
TYPES = {pl.Float64: "DOUBLE", pl.Int64: "BIGINT", pl.Boolean: "BOOLEAN", pl.String: "VARCHAR", pl.Date: "DATE"}
TYPES |= {pl.Datetime: "TIMESTAMP", pl.Time: "TIME"}
ODD = ["it's", 'say "no"', "back\\slash\\", "Émile", "東京", "'); DROP TABLE t; --", "two\nlines", "100%", "?"]
ACTIONS = [ODD[:3], ODD[3:7], [-1, 0, 5], [0.1, 2.5], ["007", "7", "1e3"], [False, True]]
MOMENTS = [datetime(2025, 4, 3), datetime(2025, 4, 3, 10), datetime(2025, 4, 3, 10, 0, 0, 500), datetime(1969, 1, 2)]

# The cells of the log, and further ones that only new rows hold.
CELLS = {
    'wear "mm"': ([0.1, 0.1 + 0.2, 0.3, -7.25, 1e-9, 1 / 3], [float("nan"), 1e30, -1e30]),
    "order": ([0, 3, 10, -2], [10**12]),
    "text number": (["9", "10", "2.5"], ["", " 9 ", "NA"]),
    "Größe\\": (ODD, ["never seen", " IT'S ", "", "Émile  "]),
    "case": (["a", "A", "b"], [" a", "c"]),
    "code": ([7, 20, 2**60 + 1], [8, 2**60]),
    "dose": ([0.5, 1.25, 3.0], [0.75, float("nan")]),
    "flag": ([False, True], []),
    "member": (["no", "yes"], [" YES", "true", "0", "", "n/a"]),
    "day": ([date(2025, 4, 3), date(2025, 4, 4), date(1999, 12, 31)], [date(2100, 1, 1)]),
    "moment": (MOMENTS, []),
    "stamp": ([moment.isoformat() for moment in MOMENTS], ["2025-04-03 10:00:00.000", "2025-04-03", ""]),
    "hour": ([time(hour, minute) for hour in range(24) for minute in (0, 10, 45)], []),
}


def in_databases(sql, frame):
    """Yield the expression's values in SQLite and in DuckDB."""
    frame = frame.with_row_index("row number").cast({"row number": pl.Int64})
    names = [name.replace('"', '""') for name in frame.columns]
    columns = ", ".join(f'"{name}" {TYPES[kind.base_type()]}' for name, kind in zip(names, frame.dtypes, strict=True))
    lite = sqlite3.connect(":memory:")
    lite.execute(f"CREATE TABLE t ({columns})")
    as_text = [[str(cell) if isinstance(cell, date | time) else cell for cell in row] for row in frame.rows()]
    lite.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", as_text)
    duck = duckdb.connect(config={"threads": 1})
    duck.execute(f"CREATE TABLE t ({columns})")
    duck.execute(f"INSERT INTO t SELECT {', '.join(['unnest(?)'] * frame.width)}", [c.to_list() for c in frame])
    for database in (lite, duck):
        values = [value for (value,) in database.execute(f'SELECT {sql} FROM t ORDER BY "row number"').fetchall()]
        database.close()
        yield [float(value) if type(value).__name__ == "Decimal" else value for value in values]


def drawn(rng, cells):
    return [cells[index] for index in rng.permutation(max(ROWS, len(cells)))[:ROWS] % len(cells)]


def random_tree(rng, log, depth):
    if not depth:
        return Leaf(tuple(rng.permutation(len(log.actions)).tolist()))
    column = int(rng.integers(len(log.schema.columns)))
    values = np.unique(log.states[:, column])
    values = values[~np.isnan(values)]
    branches = (bool(rng.integers(2)), random_tree(rng, log, depth - 1), random_tree(rng, log, depth - 1))
    if log.schema.columns[column].categories is not None:
        return Split(column, None, tuple(int(code) for code in values if rng.integers(2)), *branches)
    threshold = None if rng.random() < 0.1 else float(rng.choice([*values, *(values[1:] + values[:-1]) / 2]))
    return Split(column, threshold, (), *branches)


@settings(max_examples=100, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from(ACTIONS), st.booleans())
def test_the_sql_of_any_tree_gives_the_actions_of_act(seed, actions, has_flags):
    rng = np.random.default_rng(seed)
    names = rng.choice(list(CELLS), 3, replace=False).tolist()
    stages = {"episode": np.arange(ROWS) // 3, "step": np.tile([10, 20, 40], ROWS // 3)}
    flags = [f"allowed_{label}" for label in actions[1:] if has_flags]
    table = {name: drawn(rng, CELLS[name][0]) for name in names} | stages | dict.fromkeys(flags, [True] * ROWS)
    table |= {"action": drawn(rng, actions), "reward": rng.normal(size=ROWS)}
    codes = ["action", *(name for name in names if name in ("case", "code", "dose"))]
    log = bellfit.read_log(pl.DataFrame(table), state=names, categorical=codes, horizon=3)
    policy = Policy(log.schema, random_tree(rng, log, rng.integers(4)), Support.of(Sample.of(log)), min_rows=0)

    rows = {name: drawn(rng, [*CELLS[name][0], *CELLS[name][1], None]) for name in names} | stages
    rows |= {flag: drawn(rng, [[True, False, None], ["yes", "No", ""], [0, 1]][rng.integers(3)]) for flag in flags}
    frame = pl.DataFrame(rows, schema_overrides={name: pl.Series(CELLS[name][0]).dtype for name in names})
    for answer in in_databases(policy.to_sql(), frame):
        assert answer == policy.act(frame)


def weeks():
    rng = np.random.default_rng(0)
    table = {"who": np.arange(ROWS) // 4, "week": np.cumsum(rng.integers(1, 9, ROWS)), "x": rng.normal(size=ROWS)}
    table = pl.DataFrame(table | {"action": drawn(rng, ["hold", "mail"]), "reward": rng.normal(size=ROWS)})
    return table.sample(fraction=1, shuffle=True, seed=0), bellfit.read_log(
        table, episode="who", step="week", horizon=4
    )


def test_a_clock_that_counts_rows_becomes_a_window():
    table, log = weeks()
    policy = Policy(log.schema, Split(log.schema.clock, 1.5, (), False, Leaf((0, 1)), Leaf((1, 0))), min_rows=0)
    late = table.select(pl.col("week").rank().over("who") > 2)["week"]
    for answer in in_databases(policy.to_sql(), table):
        assert answer == policy.act(table) == ["mail" if is_late else "hold" for is_late in late]


@pytest.mark.parametrize("summary", [("previous", "mail"), ("total", "mail"), ("previous",), ("mean",)])
def test_a_summary_of_the_past_becomes_a_window(summary):
    table, log = weeks()
    history = History((Recollection(*summary),))
    schema = replace(log.schema, columns=(*log.schema.columns, *history.columns))
    tree = Split(len(log.schema.columns), 0.3, (), False, Leaf((0, 1)), Leaf((1, 0)))
    policy = Policy(schema, tree, min_rows=0, history=history, layout=Layout.of(log.origin))
    assert len(set(policy.act(table))) == 2
    for answer in in_databases(policy.to_sql(), table):
        assert answer == policy.act(table)


def test_a_tree_acts_as_it_is_written_far_outside_the_log():
    _, log = weeks()
    policy = Policy(log.schema, Split(0, 100.0, (), False, Leaf((0, 1)), Leaf((1, 0))), Support.of(Sample.of(log)), 0)
    assert policy.act({"x": [99, 101], "steps_taken": [0, 0]}) == ["hold", "mail"]


def test_the_sql_is_a_rule_that_bellfit_reads():
    table, log = weeks()
    policy = Policy(log.schema, Split(0, 0.1, (), True, Leaf((0, 1)), Leaf((1, 0))), min_rows=0)
    assert bellfit.Rule(policy.to_sql()).act(table) == ["hold" if x <= 0.1 else "mail" for x in table["x"]]


def test_only_a_tree_is_saved_as_sql_and_none_is_left_from_an_earlier_one(tmp_path):
    log = log_of([("s", "a", 1), "end"], [("s", "b", 3), "end"], copies=50)
    result = bellfit.learn(log, method="table")
    full = replace(result, policy=bellfit.fqi(log, bellfit.Table()).policy)
    with pytest.raises(bellfit.BellfitError, match="--method tree"):
        full.policy.to_sql()
    replace(result, policy=replace(full.policy, function=Leaf((1, 0)))).save(tmp_path)
    assert (tmp_path / "policy.sql").read_text() == "'b'\n"
    full.save(tmp_path)
    assert not (tmp_path / "policy.sql").exists()
    (tmp_path / "policy.sql").write_text("SELECT 'my own'")
    full.save(tmp_path)
    assert (tmp_path / "policy.sql").exists()
