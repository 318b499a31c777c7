from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bellfit.base.errors import InputError, LimitError
from bellfit.logs.log import ENDED
from bellfit.logs.read import read_log

PLAIN = "episode,step,x,action,reward"
FLAGGED = PLAIN + ",terminated,truncated"


def moves(log):
    """Return each transition as (first state column, action, reward, the same column next or None)."""
    x = log.states[:, 0]
    rows = zip(log.point, log.action, log.reward, log.next_point, strict=True)
    return [(x[at], log.actions[action], reward, None if to == ENDED else x[to]) for at, action, reward, to in rows]


def test_a_termination_is_a_transition_and_a_truncation_is_not(read):
    log = read(FLAGGED + "; b,1,4,,,no,yes; a,1,2,stop,8,yes,yes; a,0,1,go,0,no,no; b,0,3,go,1,,; c,0,5,go,2,no,no")
    assert moves(log) == [(1, "go", 0, 2), (2, "stop", 8, None), (3, "go", 1, 4)]
    assert log.taken.tolist() == [0, 1, 0, -1, 0]
    assert log.starts.tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("flag", "cell", "options", "transitions"),
    [
        ("", "", {"ends": "terminated"}, 2),
        ("", "", {"ends": "truncated"}, 1),
        ("", "", {"horizon": 2}, 2),
        ("", "", {"horizon": 3, "ends": "truncated"}, 1),
        (",truncated", ",1", {"horizon": 2}, 2),
        (",truncated", ",0", {"ends": "terminated"}, 2),
        (",terminated", ",0", {}, 1),
        (",done", ",1", {"ends": "terminated"}, 2),
        (",done", ",0", {"ends": "terminated"}, 1),
        (",done", ",1", {"terminated": "done"}, 2),
        (",done,truncated", ",1,0", {}, 2),
        (",done,truncated", ",1,1", {}, 1),
    ],
)
def test_how_an_episode_ends(read, flag, cell, options, transitions):
    log = read(f"{PLAIN}{flag}; 1,0,1,go,1{cell.replace('1', '0')}; 1,1,2,go,1{cell}", **options)
    assert (log.transitions, log.terminated.sum()) == (transitions, transitions - 1)
    assert "done" not in log.state_columns


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PLAIN + "; 1,0,1,go,1; 1,1,2,go,1", {}, "line 3.*--ends terminated.*--ends truncated"),
        (PLAIN + ",done; 1,0,1,go,1,1", {}, '"done" does not say which'),
        (PLAIN + ",truncated; 1,0,1,go,1,0", {}, "--ends"),
        (PLAIN + "; 1,0,1,go,1", {"horizon": 2}, "before the horizon"),
        (PLAIN + "; 1,0,1,go,1; 1,1,2,go,1", {"horizon": 1}, "row 2 of its episode.*--horizon 2"),
        (PLAIN + "; 1,0,1,go,1", {"ends": "truncated"}, "no transition"),
        (PLAIN + "; 1,0,1,go,1", {"ends": "never"}, "ends is"),
        (PLAIN + "; 1,0,1,go,1", {"horizon": 0}, "horizon is"),
        (PLAIN + "; 1,0,1,go,1", {"reward": "profit"}, 'no column "profit".*--reward'),
        (PLAIN + "; 1,0,1,go,1", {"ignore": "y"}, 'no column "y".*--ignore'),
        (PLAIN + "; 1,0,1,go,1", {"state": "x,reward"}, "not known before the action"),
        (PLAIN + "; 1,0,1,go,1", {"action": "x", "reward": "x"}, "cannot be both"),
        (PLAIN, {}, "no rows"),
        ("x,action,reward; 1,go,1", {}, "--episode.*--horizon 1"),
        (FLAGGED + "; 1,0,1,go,1,0,0; 1,0,2,go,1,1,0", {}, r"line 3 \(episode 1, step 0\).*duplicate.*line 2"),
        (FLAGGED + "; 1,0,1,go,1,1,0; 1,1,2,go,1,0,0", {}, 'line 2.*"terminated".*rows after'),
        (FLAGGED + "; 1,0,1,go,1,0,1; 1,1,2,go,1,0,0", {}, 'line 2.*"truncated".*rows after'),
        (FLAGGED + "; 1,0,1,go,1,0,0; 1,1,2,go,NaN,1,0", {}, r'\(episode 1, step 1\): column "reward"'),
        (FLAGGED + "; 1,0,1,go,1,0,0; 1,1,2,go,inf,1,0", {}, r'\(episode 1, step 1\): column "reward"'),
        (FLAGGED + "; 1,0,1,go,1e200,1,0", {}, "larger unit"),
        (FLAGGED + "; 1,0,1,,1,1,0", {}, 'column "action" holds nothing'),
        (FLAGGED + "; 1,0,1,go,1,maybe,0", {}, "neither true nor false"),
        (FLAGGED + "; 1,first,1,go,1,1,0", {}, "not a number or a date"),
        (FLAGGED + "; 1,0,1,go,1,1,0; Total,1,1,,1,,", {}, "line 3"),
        (FLAGGED + "; 1,0,1,go,1,1,0; 2,0,oops,go,1,1,0; 3,0,2,go,1,1,0", {}, 'line 3.*"x" holds "oops"'),
        (FLAGGED + "; p,0,1,go,1,0,0; P,1,1,go,1,1,0", {}, "spell them alike"),
        (FLAGGED + "; 1,01/02/2025,1,go,1,0,0; 1,02/01/2025,2,go,1,1,0", {}, "day or the month"),
        (PLAIN + "; " + "; ".join(f"1,{step},1,go,1" for step in (0, 1, 2, 4)), {}, "line 5.*gap.*--allow-gaps"),
        (FLAGGED + ",shop; 1,0,1,go,1,0,0,a; 1,1,1,go,1,1,0,b", {"group": "shop"}, "one group"),
        (FLAGGED + ",allowed_go; 1,0,1,go,1,1,0,no", {}, '"allowed_go".*takes that action'),
        (FLAGGED + ",y,next_x; 1,0,1,go,1,1,0,2,3", {}, '"next_y" is missing'),
        *(
            (FLAGGED + f",propensity; 1,0,1,go,1,1,0,1; 2,0,1,go,1,1,0,{cell}", {}, 'episode 2.*"propensity"')
            for cell in ("0.0", "-0.69", "50", "")
        ),
    ],
)
def test_a_refusal_names_the_cause_and_the_place(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    "steps",
    [
        "9 10 11",
        "0 7 30",
        "0.5 1.5 10",
        "2024-12-31 2025-01-01 2025-01-10",
        "31/12/2024 01/01/2025 10/01/2025",
        "12/31/24 1/1/25 1/10/25",
        "01/01/2025 01/02/2025 01/03/2025",
        "9:30 10:00 23:15",
    ],
)
def test_steps_order_the_rows(read, steps):
    first, second, third = steps.split()
    log = read(f"{PLAIN}; 1,{third},3,go,0; 1,{first},1,go,0; 1,{second},2,go,0", ends="terminated")
    assert log.states[:, 0].tolist() == [1, 2, 3]


def test_gaps_may_be_allowed_and_interleaved_episodes_keep_file_order(read):
    text = PLAIN + "; " + "; ".join(f"1,{step},{step},go,1" for step in (0, 1, 2, 4))
    assert moves(read(text, ends="truncated", allow_gaps=True))[-1] == (2, "go", 1, 4)
    log = read("episode,x,action,reward; 07,9,go,1; 7,5,go,2; 07,1,go,3", ends="terminated")
    assert moves(log) == [(9, "go", 1, 1), (1, "go", 3, None), (5, "go", 2, None)]


def test_next_cells_make_a_point_only_where_they_add_a_state(read):
    log = read(
        FLAGGED
        + ",next_x,target_action,next_target_action,note; 1,0,1,go,1,0,0,2,go,go,a; 1,1,2,go,2,0,0,7,go,stay,b; "
        "1,2,3,go,3,0,1,4,go,go,c; 2,0,5,go,4,1,0,,stay,,d",
        ignore="note",
    )
    assert moves(log) == [(1, "go", 1, 2), (2, "go", 2, 7), (3, "go", 3, 4), (5, "go", 4, None)]
    assert (log.taken.tolist(), log.point_episode.tolist()) == ([0, 0, 0, 0, -1, -1], [0, 0, 0, 1, 0, 0])
    assert log.extras.to_dict(as_series=False) == {
        "target_action": ["go", "go", "go", "stay", "stay", "go"],
        "note": ["a", "b", "c", "d", None, None],
    }


def test_loose_transitions_have_no_starts_and_share_categories(read):
    log = read("x,action,reward,Next X,allowed_go; a,go,1,b,1; b,stay,2,c,0; a,go,1,b,1")
    assert not log.has_starts and "averaged over the logged states" in log.notes[0]
    assert moves(log) == [(0, "go", 1, 1), (1, "stay", 2, 2), (0, "go", 1, 1)]
    assert log.allowed[:, 0].tolist() == [True, False, True, False, True, False]
    assert len(set(log.fingerprints)) == 3


def test_allowed_columns_are_not_state(read):
    log = read(FLAGGED + ",Allowed_2,allowed_9,allowed_credit; 1,0,1,2,1,1,0,,no,70; 2,0,1,5,1,1,0,no,no,80")
    assert log.allowed.tolist() == [[True, True], [False, True]]
    assert log.state_columns == ["x", "allowed_credit"]


def test_roles_by_other_names_and_groups(read):
    text = "Id,Day,x,y,Offer,Profit,shop; 1,1,1,5,40,1,b; 2,1,1,6,5,1,a; 3,1,1,7,2,1,b"
    log = read(
        text, episode="id", step="day", action="offer", reward="profit", group="shop", categorical="y", horizon=1
    )
    assert (log.actions, log.group.tolist(), log.state_columns) == ((2, 5, 40), [1, 0, 1], ["x", "y"])
    assert log.schema.columns[1].categories == (5, 6, 7)


def test_a_log_with_no_state_has_one_constant(read):
    log = read("action,reward; a,1; b,2", horizon=1)
    assert log.states.tolist() == log.schema.encode({"other": [3, 4]}).tolist() == [[0], [0]]


def test_spellings_of_a_word_are_one_label_but_short_codes_are_not_guessed(read):
    assert read("action,reward; keep,1; Keep ,1; keep,1; None,2", horizon=1).actions == ("None", "keep")
    with pytest.raises(InputError, match="--categorical"):
        read("gene,action,reward; Aa,go,1; aa,go,1", horizon=1)
    assert read("gene,action,reward; Aa,go,1; aa,go,1", horizon=1, categorical="gene").states.tolist() == [[0], [1]]


@pytest.mark.parametrize("cells", [["0,1", "1,1", "1,10"], ["(0,1)", "(1,2)"], ["02134", "10001"], ["08:00", "16:00"]])
def test_codes_that_look_like_numbers_stay_categories(cells):
    log = read_log({"x": cells, "action": [0] * len(cells), "reward": [0.5] * len(cells)}, horizon=1)
    assert log.schema.columns[0].categories == tuple(cells)


def test_a_common_word_among_a_few_numbers_is_a_grade():
    columns = {"x": ["1", "2", "3+"] * 20, "action": [0] * 60, "reward": [1] * 60}
    assert read_log(columns, horizon=1).schema.columns[0].categories == ("1", "2", "3+")


def test_the_episode_column_may_be_the_group(read):
    text = PLAIN + "; 1,0,1,go,1; 1,1,2,go,1"
    assert read(text, group="episode", horizon=2).group.tolist() == [0]
    assert read(text, group="episode", horizon=1).group.tolist() == [0, 0]


def test_actions_come_back_in_the_type_that_they_were_given():
    for labels in (["2", "10"], [2, 10], [False, True], [0.5, 1.5]):
        actions = read_log({"action": labels[::-1], "reward": [1, 2]}, horizon=1).actions
        assert (list(actions), type(actions[0])) == (labels, type(labels[0]))


def arrays(log):
    return {
        name: value
        for name, value in vars(log).items()
        if isinstance(value, np.ndarray) and name in type(log).__annotations__
    }


@pytest.mark.parametrize("options", [{}, {"horizon": 10}, {"horizon": 1, "ignore": "episode,truncated"}])
def test_every_format_and_row_order_gives_the_same_log(machines, tmp_path, options):
    frame = machines.with_columns(
        pl.when(pl.col("step") != 3).then(pl.col("wear", "site")).name.keep(),
        hot=pl.col("wear") > 2,
        age=pl.col("step") % 4,
        seen=pl.datetime(2025, 1, 1, pl.col("step")),
    ).with_columns(pl.col("wear", "reward").round(6), step=pl.lit(date(2025, 1, 1)) + pl.duration(weeks="step"))
    clean = read_log(frame, **options)
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1)
    sources = [shuffled, pd.DataFrame(shuffled.to_dict(as_series=False))]
    for suffix in ("csv", "parquet", "ndjson", "excel"):
        getattr(shuffled, f"write_{suffix}")(tmp_path / f"log.{suffix}")
        sources.append(tmp_path / f"log.{suffix}")
    for source in sources:
        log = read_log(source, **options)
        assert log.schema == clean.schema
        np.testing.assert_equal(arrays(log), arrays(clean))
        assert all(array.flags.writeable and array.flags.c_contiguous for array in arrays(log).values())


def test_a_fingerprint_depends_on_its_own_episode_alone(machines):
    prints = read_log(machines).fingerprints
    assert len(set(prints)) == 60
    assert (read_log(machines, state="site").fingerprints == prints).all()
    assert (read_log(machines.cast({"reward": pl.Float32})).fingerprints == prints).all()
    other = machines.head(10).with_columns(episode=pl.lit("new"), action=pl.lit("inspect"))
    mixed = read_log(pl.concat([machines.slice(10, 20).cast({"episode": pl.String}), other]))
    assert mixed.fingerprints[:2].tolist() == prints[1:3].tolist()
    for change in (pl.col("reward") + 1e-3, pl.col("episode") + 100, pl.col("action") + "s"):
        assert not set(read_log(machines.with_columns(change)).fingerprints) & set(prints)


def test_fingerprints_never_change(read):
    """Policy files hold these, so a new value here would let a policy be scored on the episodes that chose it."""
    assert read(FLAGGED + "; a,0,1,go,0.5,0,0; a,1,2,7,-1,1,0").fingerprints.tolist() == [4861475113029367362]
    assert read("x,action,reward; 1,go,2; 1,go,2", horizon=1).fingerprints.tolist() == [
        3146570410076569953,
        6335160555188041212,
    ]


def test_limits_and_continuous_actions():
    def bandit(rows, **columns):
        return {"action": np.arange(rows) % 2, "reward": np.zeros(rows)} | columns

    assert read_log(bandit(50, action=np.linspace(0, 1, 50)), horizon=1).schema.amounts == (0, 1)
    assert len(read_log(bandit(50, action=np.arange(50) % 5 / 4), horizon=1).actions) == 5
    with pytest.raises(LimitError, match="limit is 1,000 actions"):
        read_log(bandit(9000, action=np.arange(9000) % 1001), horizon=1)
    with pytest.raises(LimitError, match="100,001 categories"):
        read_log(bandit(100_001, x=np.arange(100_001)), horizon=1, categorical="x")
    with pytest.raises(LimitError, match="2,001 state columns"):
        read_log(bandit(2, x=np.zeros((2, 2001))), horizon=1)


def test_the_real_logs(shared):
    buses = read_log(shared / "data/rust_bus/decisions.csv")
    assert (buses.episodes, buses.transitions, buses.state_columns) == (162, 15_406, ["mileage_bin"])
    trial = read_log(shared / "data/codiacs/codiacs_long.csv", episode="id", step="stage", horizon=2)
    assert trial.reward.sum() / trial.episodes == pytest.approx(7.4537, abs=1e-4)
    shop = read_log(shared / "data/open_bandit/men_bts.csv", horizon=1)
    assert np.mean(shop.reward / 34 / shop.propensity) == pytest.approx(0.003009, abs=1e-6)
    assert (shop.actions, len(shop.state_columns), len(set(shop.fingerprints))) == (tuple(range(34)), 5, 10_000)
