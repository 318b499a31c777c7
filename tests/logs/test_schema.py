import json
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellfit.base.errors import BellfitError, InputError
from bellfit.logs.read import read_log
from bellfit.logs.schema import Schema

STATES = {
    "wear": [0.5, None, 2.0],
    "age": [3, 4, None],
    "hot": [True, False, None],
    "smoker": ["no", "yes", "no"],
    "site": ["south", None, "north"],
    "zip": ["02134", "10001", "02134"],
    "since": [datetime(2025, 1, 2, 3), None, datetime(2025, 1, 1)],
}


@pytest.fixture(scope="module")
def log():
    return read_log(STATES | {"action": [2, 5, 40], "reward": [0, 0, 0]}, horizon=1, state=list(STATES))


def test_decoding_gives_the_users_own_frame_and_encoding_undoes_it(log):
    assert log.schema.decode(log.states).schema == pl.DataFrame(STATES).schema
    assert log.schema.decode(log.states).to_dict(as_series=False) == STATES
    for source in (STATES, pl.DataFrame(STATES).with_columns(other=1), pd.DataFrame(STATES)):
        np.testing.assert_array_equal(log.schema.encode(source), log.states)
    assert log.schema.encode(pl.DataFrame(STATES).clear()).shape == (0, 7)


def test_raw_rows_may_be_written_another_way(log):
    row = {
        "WEAR ": "1,5",
        "age": "3.0",
        "hot": 1,
        "smoker": "TRUE",
        "site": " North",
        "zip": 2134,
        "since": "1970-01-02",
    }
    assert log.schema.encode(row).tolist() == [[1.5, 3, 1, 1, 0, 0, 86_400]]
    assert log.schema.encode(row | {"site": "east"})[0, 4] == 2
    with pytest.raises(InputError, match='no column "age"'):
        log.schema.encode({"wear": [1]})
    with pytest.raises(InputError, match='row 1: column "age" holds "old"'):
        log.schema.encode(row | {"age": "old"})


def test_action_codes_forgive_the_way_a_label_is_written(log):
    for labels in ([5, 40, 7, None], ["5", " 40.0", "x", ""], np.array([5.0, 40.0, 7.5, np.nan])):
        assert log.schema.action_codes(labels).tolist() == [1, 2, -1, -1]
    assert Schema((), ("=a", "keep")).action_codes(["KEEP ", "'=a", 3]).tolist() == [1, 0, -1]
    assert (
        Schema((), (False, True)).action_codes([1, 0]).tolist()
        == Schema((), (0, 1)).action_codes([True, False]).tolist()
    )


def test_allowed_actions_of_raw_rows(log):
    assert log.schema.encode_allowed(STATES) is None
    assert log.schema.encode_allowed({"Allowed_5": ["no", None]}).tolist() == [[True, False, True], [True] * 3]


def test_the_clock_follows_the_users_stages(read):
    log = read("episode,step,x,action,reward; 1,1,0,a,0; 1,2,0,a,1; 2,2,0,a,1", horizon=2)
    assert (log.state_columns, log.schema.clock) == (["x", "step"], 1)
    assert (log.states[:, 1].tolist(), log.terminated.tolist()) == ([0, 1, 1], [False, True, True])
    assert log.schema.decode(log.states)["step"].to_list() == [1, 2, 2]
    assert log.schema.encode({"x": [0], "step": [2]}).tolist() == [[0, 1]]
    with pytest.raises(InputError, match="steps, 1 to 2"):
        log.schema.encode({"x": [0], "step": [0]})


@pytest.mark.parametrize("steps", [["2025-01-01", "2025-02-01", "2025-03-13", "2025-04-13"], [3, 4, 17, 18]])
def test_the_clock_counts_rows_where_steps_are_times(steps):
    frame = pl.DataFrame({"episode": [1, 1, 2, 2], "step": steps, "x": 0, "action": "a", "reward": 0})
    log = read_log(frame, horizon=2).observed
    assert log.schema.encode(frame.reverse())[:, 1].tolist() == [1, 0, 1, 0]
    assert log.schema.decode(log.states)["steps_taken"].to_list() == [0, 1, 0, 1]
    assert log.schema.encode({"x": [0], "steps_taken": [1]}).tolist() == [[0, 1]]
    assert Schema.from_plain(log.schema.to_plain()) == log.schema
    with pytest.raises(InputError, match=r'"episode".*"steps_taken"'):
        log.schema.encode(frame.drop("episode"))


def test_a_schema_survives_json(log):
    assert Schema.from_plain(json.loads(json.dumps(log.schema.to_plain()))) == log.schema


ATOMS = st.sampled_from([None, True, -1, 0, 4, 10**30, 1.5, float("nan"), "", "a", "\ud800", "time", "boolean", {}])
FIELDS = ["columns", "actions", "clock", "steps", "counted_by", "name", "categories", "kind", "words"]


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(FIELDS), ATOMS | st.lists(ATOMS, max_size=2), max_size=2), st.integers(0, 6))
def test_a_damaged_schema_is_refused_or_works(log, changes, column):
    saved = log.schema.to_plain()
    described = saved["columns"][column]
    for field, value in changes.items():
        (saved if field in saved else described)[field] = value
    try:
        schema = Schema.from_plain(saved)
        states = schema.encode(STATES)
    except BellfitError:
        return
    assert schema.decode(states).height == len(schema.action_codes(["a", 1, None])) == 3
