"""A value means the same however it is stored, and in every command."""

import io
import multiprocessing
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from bellfit import BellfitError, learn, read_log, read_model, solve
from bellfit.base.errors import InputError


def log_with(**columns):
    rows = len(next(iter(columns.values())))
    return {"action": (["a", "b"] * rows)[:rows], "reward": [row % 5 for row in range(rows)]} | columns


@pytest.mark.parametrize("first", [10**18, 10**25])
@pytest.mark.parametrize("scale", [0, 2])
def test_long_decimal_identifiers_stay_apart(first, scale):
    episodes = pl.Series([Decimal(first + row // 2) for row in range(200)], dtype=pl.Decimal(38, scale))
    assert read_log(log_with(episode=episodes), ends="terminated").episodes == 100


@pytest.mark.parametrize("episodes", [[float(10**18 + n) for n in range(4)], ["1.23457E+18"] * 4])
def test_identifiers_that_have_lost_digits_are_refused(episodes):
    with pytest.raises(InputError, match="lost its last digits"):
        read_log(log_with(episode=episodes), ends="terminated")


def test_an_action_stored_in_32_bits_keeps_its_digits():
    doses = np.array([0.1, 2.3] * 3, np.float32)
    log = read_log(log_with(action=doses, allowed_0=[True] * 6), horizon=1)
    assert log.actions == (0.1, 2.3)
    assert log.schema.action_codes(doses).tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    "words",
    [
        ["1", "2", "None"],
        ["1", "2", "none"],
        ["no", "none", "yes"],
        ["None"],
        ["EU", "NA"],
        ["NA"],
        [".c", ".h"],
        ["n/a", "no", "yes"],
    ],
)
def test_a_word_that_may_be_a_value_is_not_empty(words):
    log = read_log(log_with(x=[*words, None] * 20), horizon=1, state="x")
    assert log.schema.columns[0].categories == tuple(words)
    assert np.isnan(log.states).sum() == 20
    assert read_log(log_with(action=words * 20), horizon=1).actions == tuple(words)


def test_none_among_measurements_is_empty_unless_blanks_are():
    readings = [f"{row}.5" for row in range(40)]
    assert np.isnan(read_log(log_with(x=[*readings, "None"]), horizon=1).states).sum() == 1
    with pytest.raises(InputError, match='holds "None"'):
        read_log(log_with(x=[*readings, "None", None]), horizon=1)
    assert read_log(log_with(episode=[1, 1, 1], action=["1", "2", "None"]), ends="truncated").actions == ("1", "2")


@pytest.mark.parametrize("column", ["x", "action", "episode"])
def test_an_error_cell_is_no_label(column):
    with pytest.raises(InputError, match=f'row 3.*"{column}" holds "#REF!"'):
        read_log(log_with(episode=list("pqrs")) | {column: ["up", "down", "#REF!", "left"]}, ends="terminated")


def test_a_misspelt_flag_in_a_log_is_refused():
    columns = log_with(action=["keep", "replace"], allowed_keep=[True, True], allowed_replce=[False, True])
    with pytest.raises(InputError, match=r'"allowed_replce" names no action.*"replace"'):
        read_log(columns, horizon=1)


@pytest.mark.parametrize(
    "days", [["31dec2024", "01jan2025", "02feb2025"], ["31DEC24:09:30:00", "31DEC24:10:00:00", "01JAN25:00:00:00"]]
)
def test_the_dates_of_stata_and_sas_order_the_rows(days):
    log = read_log(log_with(episode=[1] * 3, step=days[::-1]), ends="terminated")
    assert log.reward.tolist() == [2, 1, 0]


MODEL = """state;action;next_state;probability;reward
new;keep;new;0,5;1.000,0
new;Keep;Worn;0,5;1.000,0
worn;keep;worn;1;1
WORN;replace;new;1;-10
"""


def test_a_model_is_read_by_the_rules_of_a_log(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(MODEL.encode())))
    model = read_model("-", 0.5, start="New")
    assert (tuple(model.states), tuple(model.actions)) == (("new", "worn"), ("keep", "replace"))
    assert solve(model).start_value == pytest.approx(997.5 / 0.625)  # v = 1000 + v / 4 + (v / 2 - 10) / 4


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Int8, pl.Float32, pl.Decimal(10, 2)])
def test_a_models_labels_keep_their_type(kind):
    labels = pl.Series(["2", "10"]).cast(kind)
    model = {"state": labels, "action": labels, "next_state": labels, "probability": [Decimal(1)] * 2, "reward": [1, 2]}
    solution = solve(read_model(model, 0.5))
    assert (
        list(solution.mdp.states)
        == list(solution.mdp.actions)
        == ([2, 10] if labels.dtype.is_numeric() else ["2", "10"])
    )
    assert solution.v.tolist() == pytest.approx([2, 4])


def test_states_that_each_have_a_whole_law_stay_apart():
    states = ["AAA", "Aaa"]
    model = {"state": states, "action": ["go"] * 2, "next_state": states, "probability": [1, 1], "reward": [1, 2]}
    assert solve(read_model(model, 0.5)).v.tolist() == pytest.approx([2, 4])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_reading_or_learning_in_a_forked_process_fails_at_once(tmp_path):
    pl.DataFrame(log_with(x=[1, 2])).write_csv(tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv", horizon=1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for job, source in ((read_log, tmp_path / "log.csv"), (log.schema.encode, {"x": [1]}), (learn, log)):
            with pytest.raises(BellfitError, match=r"forked.*spawn"):
                pool.apply_async(job, [source]).get(60)
