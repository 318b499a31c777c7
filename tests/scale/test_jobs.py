"""Amounts, outcomes, budgets, long records, uneven times and counts, each from a folder that is read in parts."""

import numpy as np
import pytest

import bellfit
from bellfit.instances.worlds.amounts import Dose
from bellfit.instances.worlds.budgets import Mailing
from bellfit.instances.worlds.records import Plant, Tallies, UnevenVisits
from bellfit.logs.large import LargeLog
from bellfit.tables import chunks


@pytest.fixture
def in_parts(tmp_path, monkeypatch):
    def read(world, episodes):
        table = world.table(np.random.default_rng(1), episodes)
        rows = len(table) // 3 + 1
        monkeypatch.setattr(chunks, "PART_ROWS", rows)
        monkeypatch.setattr(chunks, "MIN_PARTS", 1)
        for number, piece in enumerate(table.iter_slices(rows)):
            piece.write_parquet(tmp_path / f"{number}.parquet")
        log = world.read(tmp_path)
        assert isinstance(log, LargeLog)
        return log

    return read


@pytest.mark.parametrize(
    ("world", "episodes", "rollouts"),
    [(Dose(), 3000, 20_000), (Plant(length=3000), 1, 500), (UnevenVisits(), 400, 2000), (Tallies(), 300_000, 200_000)],
    ids=["amounts", "record", "times", "counts"],
)
def test_the_interval_holds_the_learned_policys_value(in_parts, world, episodes, rollouts):
    result = bellfit.learn(in_parts(world, episodes), gamma=world.gamma, level=0.99)
    assert result.value.low <= world.value(world.acting(result.policy), episodes=rollouts) <= result.value.high


def test_a_limit_holds(in_parts):
    world = Mailing()
    result = bellfit.learn(in_parts(world, 6000), limits={"cost": 0.4})
    assert 0.33 < world.value(world.acting(result.policy), "cost", 40_000) <= 0.4
    assert result.outcomes["cost"].value == result.limits[0].value
