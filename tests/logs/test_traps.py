from datetime import datetime

import numpy as np
import polars as pl
import pytest

from bellfit.base.errors import InputError
from bellfit.logs.read import read_log

ROW = pl.int_range(pl.len())
REPLACED = pl.col("action") == "replace"
MOMENT = pl.lit(datetime(2025, 1, 1)) + pl.duration(hours=ROW)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("", ROW, "row index"),
        ("index", pl.col("step"), "row index"),
        ("n", ROW + 1, "row index"),
        ("CustomerID", pl.col("episode") // 2 * 37, "identifier"),
        ("machine", pl.col("episode") + 500, "identifier"),
        ("owner", pl.format("name {}", "episode"), "identifier"),
        ("ticket", pl.format("T{}", ROW), "identifier"),
        ("when", MOMENT, "timestamp"),
        ("when", MOMENT.dt.strftime("%d/%m/%Y %H:%M"), "timestamp"),
        ("when", MOMENT.dt.epoch("ms"), "timestamp"),
        ("date", 20250101 + pl.col("step"), "timestamp"),
    ],
)
def test_what_only_names_or_dates_a_row_is_not_state(machines, name, cells, kind):
    frame = machines.with_columns(cells.alias(name))
    log = read_log(frame)
    assert log.state_columns == ["wear", "site"]
    assert kind in log.notes[0]
    assert read_log(frame, state=["wear", name or "Unnamed: 7"]).states.shape == (600, 2)


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("copy", pl.col("action"), "action"),
        ("code", REPLACED.cast(pl.Int64) * 7, "action"),
        ("profit", pl.col("reward"), "reward"),
        ("cents", (-100 * pl.col("reward")).round(), "reward"),
        ("total", pl.col("reward").cum_sum().over("episode"), "running total"),
        ("wear_next", pl.col("wear").shift(-1).over("episode"), "next row"),
    ],
)
def test_a_leak_is_refused_unless_it_is_listed_as_state(machines, name, cells, message):
    frame = machines.with_columns(cells.alias(name))
    with pytest.raises(InputError, match=f'"{name}".*{message}.*--ignore.*--state'):
        read_log(frame)
    assert read_log(frame, ignore=name).state_columns == ["wear", "site"]
    assert read_log(frame, state=f"wear,site,{name}").state_columns == ["wear", "site", name]


def test_a_copy_of_an_exact_or_a_one_step_reward_is_refused(machines):
    exact = machines.with_columns(reward=pl.when(REPLACED).then(-2.0).otherwise(-0.1 * pl.col("wear")))
    for frame, options in ((exact, {}), (machines.drop("episode", "step", "truncated"), {"horizon": 1})):
        with pytest.raises(InputError, match=r'"profit".*reward'):
            read_log(frame.with_columns(profit="reward"), **options)


@pytest.mark.parametrize(
    "columns",
    [
        {"reward": -0.1 * pl.col("wear")},
        {"reward": pl.col("wear")},
        {"reward": -pl.col("wear"), "twice": 2 * pl.col("wear")},
        {"reward": pl.col("step"), "age": pl.col("step")},
        {"reward": 1, "age": pl.col("step") + 1},
        {"action": pl.col("wear") > 2},
        {"action": pl.col("site"), "propensity": 1.0},
        {"previous_action": pl.col("action").shift().over("episode")},
        {"previous_reward": pl.col("reward").shift().over("episode")},
        {"earned": pl.col("reward").cum_sum().shift(fill_value=0).over("episode")},
        {"store_id": pl.col("episode") % 3, "state_id": ROW % 97, "income": pl.col("episode") ** 2},
        {"days_to_next_visit": ROW % 7, "terminal": pl.col("episode") % 4, "time": pl.col("step") / 2},
    ],
)
def test_honest_state_is_read(machines, columns):
    frame = machines.with_columns(**columns)
    roles = {"episode", "step", "action", "reward", "truncated", "propensity"}
    assert read_log(frame).state_columns == [name for name in frame.columns if name not in roles]


def test_a_lone_column_may_fix_the_action_and_the_reward():
    broken = np.random.default_rng(0).integers(2, size=100)
    log = read_log({"episode": np.arange(100) // 10, "x": broken, "action": broken, "reward": broken}, ends="truncated")
    assert log.state_columns == ["x"]


def test_a_newest_first_export_is_not_read_backwards(machines):
    frame = machines.with_columns(when=MOMENT).drop("step", "truncated").reverse()
    with pytest.raises(InputError, match='--step "when"'):
        read_log(frame, ends="truncated")
    assert (read_log(frame, step="when", ends="truncated").reward == read_log(machines).reward).all()


def test_amounts_with_a_unit_do_not_become_categories(machines):
    with pytest.raises(InputError, match="a number with a unit"):
        read_log(machines.with_columns(wear=pl.format("{} mm", pl.col("wear").round(2))))
