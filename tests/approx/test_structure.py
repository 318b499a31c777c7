import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_logs import simulated

import bellfit
from bellfit.approx.radial import Radial
from bellfit.approx.sample import Sample
from bellfit.approx.support import Support
from bellfit.batch.relevance import relevant_columns, steered_columns
from bellfit.instances.worlds.business import Dosing, Offers
from bellfit.instances.worlds.control import CartPole


def one_step(rng, rows=600, **columns):
    table = {"x": rng.normal(size=rows), "y": rng.normal(size=rows), "action": rng.integers(3, size=rows)}
    return pl.DataFrame(table | {"reward": rng.normal(size=rows)}).with_columns(**columns)


@given(st.integers(0, 1000), st.integers(1, 30), st.floats(0, 20))
def test_a_forest_only_averages(seed, min_leaf, caution):
    rng = np.random.default_rng(seed)
    sample = Sample.of(bellfit.read_log(one_step(rng, 200), horizon=1))
    fitter = bellfit.Forest(trees=2, min_leaf=min_leaf, caution=caution).bind(sample, rng)
    fitter.adapt(sample.reward)
    assert fitter.fit(np.ones(200)) == pytest.approx(1)
    q = fitter.fit(np.eye(200)[seed % 200])
    assert 0 <= q.min() <= q.max() <= 1 + 1e-12
    assert fitter.function()(sample.states) == pytest.approx(q)


def test_a_forest_finds_categories_and_empty_cells():
    rng = np.random.default_rng(0)
    table = one_step(
        rng, 3000, kind=pl.Series(rng.choice(list("abcdefgh"), 3000)), x=pl.when(pl.col("x") < 1).then("x")
    )
    best = pl.when(pl.col("x").is_null()).then(2).otherwise(pl.col("kind").is_in(["b", "g"]).cast(int))
    table = table.with_columns(reward=(pl.col("action") == best) + 0.1 * pl.col("reward"))
    policy = bellfit.fqi(bellfit.read_log(table, horizon=1), bellfit.Forest()).policy
    assert np.mean(np.array(policy.act(table)) == table.select(best).to_series().to_numpy()) > 0.98


def test_radial_features_mix_the_nearest_centres():
    rng = np.random.default_rng(1)
    sample = Sample.of(bellfit.read_log(one_step(rng), horizon=1))
    radial = Radial(30).place(sample, rng)
    features = radial(sample.states).toarray()
    distances = np.linalg.norm(radial.standardiser(sample.states)[:, None] - radial.centres, axis=2)
    assert features.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(np.argsort(-features)[:, :4], np.argsort(distances)[:, :4])


def test_support_finds_where_an_action_is_never_taken_and_nowhere_else():
    table = one_step(np.random.default_rng(2), 4000)
    barred = table.with_columns(action=pl.when(pl.col("y") < -1).then(pl.col("action") % 2).otherwise("action"))
    probes = np.array([[0, -1.2], [0, -0.8], [3, 3]])
    assert (Support.of(Sample.of(bellfit.read_log(table, horizon=1)))(probes) > 0).all()
    assert (Support.of(Sample.of(bellfit.read_log(barred, horizon=1)))(probes)[:, 2] > 0).tolist() == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(("world", "names"), [(Dosing(), ["marker", "level"]), (Offers(), ["engagement", "segment"])])
def test_columns_that_mean_nothing_are_found_even_if_constant_within_episodes(world, names):
    log = world.read(simulated(world, 500))
    assert np.array(log.state_columns)[relevant_columns(Sample.of(log), np.random.default_rng(0))].tolist() == names


def test_a_column_that_actions_can_push_out_of_the_log_counts_though_it_never_mattered():
    assert steered_columns(Sample.of(CartPole().read(simulated(CartPole(), 200, 1.0))))[:2].all()
    assert not steered_columns(Sample.of(Dosing().read(simulated(Dosing(), 200))))[2:].any()
