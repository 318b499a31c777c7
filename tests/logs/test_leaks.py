from pathlib import Path

import numpy as np
import polars as pl
import pytest

from bellfit.base.errors import InputError
from bellfit.instances.worlds.business import Pricing, Stock
from bellfit.instances.worlds.control import Acrobot, CartPole
from bellfit.instances.worlds.recording import EndOfDay, Irrigation, Mediator, NoisyCopy, SecondOutcome, Tutoring
from bellfit.logs.read import read_log

CASES = Path(__file__).parents[3] / "shared" / "cases" / "misleading"
ROLES = {"episode", "step", "action", "reward", "terminated", "truncated", "propensity"}


def drawn(world, rows=4000, seed=0, logger=None):
    table = world.table(logger or world.behaviour, rows // world.length, np.random.default_rng(seed))
    return table if isinstance(world, Mediator) else table.drop("propensity")


def noise(table, seed=1):
    return pl.Series(np.random.default_rng(seed).normal(size=len(table)))


@pytest.mark.parametrize("rows", [1500, 50_000])
@pytest.mark.parametrize(
    ("world", "finding"),
    [
        (SecondOutcome(), "fixes the reward"),
        (NoisyCopy(noise=0.05), "noisy copy"),
        (NoisyCopy(noise=1.0), "noisy copy"),
        (EndOfDay(), "own row's action"),
        (Mediator(), "beyond the logged propensity"),
    ],
)
def test_each_kind_is_refused_by_name_and_both_mends_work(world, finding, rows):
    table = drawn(world, rows)
    with pytest.raises(InputError, match=f'"{world.leak}" .*{finding}.*--ignore "{world.leak}".*--state'):
        world.read(table)
    state = [name for name in table.columns if name not in ROLES]
    assert read_log(table, state=state, horizon=world.horizon).state_columns == state
    assert world.leak not in read_log(table, ignore=world.leak, horizon=world.horizon).state_columns


@pytest.mark.parametrize(
    ("name", "horizon", "column"),
    [("second_outcome", 1, "spend"), ("survey_leak", None, "survey"), ("end_of_day", None, "toxicity")],
)
def test_the_shared_cases_are_refused_by_name(name, horizon, column):
    if not CASES.exists():
        pytest.skip("the shared cases are absent")
    with pytest.raises(InputError, match=f'column "{column}"'):
        read_log(CASES / f"{name}.csv.gz", horizon=horizon)


@pytest.mark.parametrize(
    ("world", "written"),
    [
        (SecondOutcome(), pl.when(pl.col("months_signed") > 0).then("months_signed")),
        (SecondOutcome(), pl.format("plan {}", (pl.col("months_signed") / 12).ceil())),
        (NoisyCopy(), pl.format("grade {}", (pl.col("rating") // 10 * 7) % 11)),
        (NoisyCopy(), (pl.col("rating") / 10).exp()),
        (NoisyCopy(), pl.when(pl.int_range(pl.len()) % 3 == 0).then("rating")),
    ],
)
def test_a_leak_may_be_recoded_or_partly_empty(world, written):
    with pytest.raises(InputError, match=f'column "{world.leak}"'):
        world.read(drawn(world).with_columns(written.alias(world.leak)))


@pytest.mark.parametrize("world", [SecondOutcome(), NoisyCopy(noise=0.1), EndOfDay()])
def test_two_leaks_do_not_hide_each_other(world):
    table = drawn(world)
    with pytest.raises(InputError, match=f'column "({world.leak}|twin)"'):
        world.read(table.with_columns(twin=pl.col(world.leak) * (1 + noise(table) / 100)))


def test_a_value_after_the_action_is_refused_beside_the_value_before():
    world = Irrigation()
    table = drawn(world).with_columns(evening=pl.col("salt").shift(-1).over("episode"))
    with pytest.raises(InputError, match='column "evening"'):
        world.read(table)
    assert world.read(drawn(world).with_columns(yesterday=pl.col("salt").shift().over("episode"))).episodes == 200


@pytest.mark.parametrize("world", [Irrigation(), Tutoring()], ids=type)
def test_the_amount_that_an_action_gave_is_refused(world):
    table = drawn(world)
    with pytest.raises(InputError, match=r'column "given" .*exactly where "action"'):
        world.read(table.with_columns(given=(pl.col("action") == world.actions[1]) * noise(table).exp()))


def test_a_leak_that_changes_no_answer_is_let_through():
    world = Tutoring(effect=0, selection=0, noise=1)
    table = drawn(world)
    assert "rating" in world.read(table.with_columns(rating=pl.col("reward") + 2 * noise(table))).state_columns


@pytest.mark.parametrize("exploring", [0.01, 0.5])
@pytest.mark.parametrize("world", [Irrigation(), Stock(), Pricing(), CartPole(), Acrobot()], ids=type)
def test_honest_worlds_are_read(world, exploring):
    table = world.table(world.following(world.habit, exploring), 2000 // world.length + 5, np.random.default_rng(0))
    assert world.read(table).state_columns == world.read(table.drop("propensity")).state_columns


@pytest.mark.parametrize(("effect", "selection"), [(0, -1), (0.3, -1), (0.3, 0), (0, 0), (1.5, 1)])
def test_a_strong_honest_predictor_is_read(effect, selection):
    for seed, spread in enumerate(np.linspace(0.2, 1, 12)):
        world = Tutoring(effect, spread, selection)
        assert "last_score" in world.read(drawn(world, 2000, seed)).state_columns


def test_propensities_clear_a_predictor_whose_selection_mimics_a_copy():
    world = Tutoring(effect=0.47, noise=0.7, selection=1)
    table = world.table(world.behaviour, 4000, np.random.default_rng(0))
    table = table.with_columns(reward=pl.col("reward") + 0.05 * pl.col("absences"))
    assert "last_score" in world.read(table).state_columns
    with pytest.raises(InputError, match="noisy copy"):
        world.read(table.drop("propensity"))


def test_propensities_of_a_logger_that_rules_actions_out_blame_no_column():
    world = Stock()

    def logger(state):
        return np.where(state["on_hand"][:, None] > 4, [0.5, 0.5, 0], [0, 0.3, 0.7])

    assert world.read(world.table(logger, 300, np.random.default_rng(0))).state_columns == ["on_hand"]


def test_a_column_named_to_adjust_is_checked_too():
    with pytest.raises(InputError, match=r'"rating" .*noisy copy.*out of --adjust'):
        read_log(drawn(NoisyCopy()), adjust="rating")


def test_a_weak_predictor_that_is_unrelated_to_the_other_causes_is_no_copy():
    for seed in range(90, 140):
        rng = np.random.default_rng([seed, 5])
        states = rng.normal(size=(3000, 5))
        action = rng.integers(2, size=3000)
        effect = 0.3 * np.sign(states[:, 1] * states[:, 3] + states[:, 4])
        reward = 0.5 * states[:, 0] + action * effect + rng.normal(size=3000)
        read_log(pl.DataFrame(states).with_columns(action=action, reward=reward), horizon=1)
