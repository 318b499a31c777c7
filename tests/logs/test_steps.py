"""Steps and side columns, as people write them."""

import datetime

import numpy as np
import polars as pl
import pytest

import bellfit

RNG = np.random.default_rng(0)
STEP = np.tile(np.arange(15), 20)
CLEAN = pl.DataFrame(
    {
        "episode": np.repeat(np.arange(20), 15),
        "step": STEP,
        "x": RNG.normal(size=300).round(3),
        "action": RNG.choice(["a", "b"], 300),
        "reward": RNG.normal(size=300).round(3),
    }
)


def month(step):
    return datetime.date(2022 + step // 12, step % 12 + 1, 1)


def rows_of(log):
    return log.states.tolist(), log.next_point.tolist(), log.reward.tolist()


@pytest.mark.parametrize(
    "written",
    [
        lambda step: f"{datetime.date(2024, 1, 25) + datetime.timedelta(step):%Y%m%d}",
        lambda step: f"{month(step):%Y%m}",
        lambda step: f"{month(step):%b-%y}",
        lambda step: f"{2020 + step // 4}Q{step % 4 + 1}",
        lambda step: f"Q{step % 4 + 1} {2020 + step // 4}",
        lambda step: f"{datetime.date(2023, 11, 20) + datetime.timedelta(weeks=step):%G-W%V}",
        lambda step: f"Week {step + 1}",
        lambda step: f"t{step}",
    ],
)
def test_a_spelling_of_the_steps_orders_rows_as_numbers_do(written, tmp_path):
    table = CLEAN.with_columns(step=pl.Series([written(int(step)) for step in STEP]))
    table.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "log.csv")
    assert rows_of(bellfit.read_log(tmp_path / "log.csv", ends="truncated")) == rows_of(
        bellfit.read_log(CLEAN, ends="truncated")
    )


def test_named_stages_are_counted_and_checked():
    table = CLEAN.with_columns(step="Stage " + (pl.col("step") + 1).cast(pl.String))
    assert bellfit.read_log(table, horizon=15).schema.encode({"x": [0], "step": ["Stage 3"]}).tolist() == [[0, 2]]
    with pytest.raises(bellfit.BellfitError, match="a gap"):
        bellfit.read_log(table.filter(pl.col("step") != "Stage 4"), ends="truncated")


def test_days_are_not_taken_for_years():
    days = [f"{datetime.date(2024, 1, 25) + datetime.timedelta(int(step)):%b-%d}" for step in STEP]
    with pytest.raises(bellfit.BellfitError, match="not a number or a date"):
        bellfit.read_log(CLEAN.with_columns(step=pl.Series(days)), ends="truncated")


def test_comments_and_targets_stay_out_of_the_state_with_a_note():
    comments = pl.Series([None if row % 5 else f"called about bill {row}" for row in range(300)])
    log = bellfit.read_log(CLEAN.with_columns(comment=comments, target_heat=20), ends="truncated")
    assert log.state_columns == ["x"]
    assert [any(name in note for note in log.notes) for name in ("comment", "target_heat")] == [True, True]


def test_row_names_without_a_header_cell(tmp_path):
    header, *lines = CLEAN.write_csv().splitlines()
    (tmp_path / "log.csv").write_text("\n".join([header, *(f'"{n}",{line}' for n, line in enumerate(lines, 1))]))
    assert rows_of(bellfit.read_log(tmp_path / "log.csv", ends="truncated")) == rows_of(
        bellfit.read_log(CLEAN, ends="truncated")
    )
