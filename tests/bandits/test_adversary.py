import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellfit.bandits.adversary import adversary_value, exact_value, stopping_value
from bellfit.bandits.reservoirs import Arms, BetaReservoir, Reservoir
from bellfit.bandits.worst_case import least_average_regret, minimax_regret, twin_reservoirs
from bellfit.base.errors import InputError, LimitError

TWO = Reservoir([0.2, 0.8])
THREE = Reservoir([0, 0.5, 1], [0.6, 0.2, 0.2])
means = st.lists(st.sampled_from([0.0, 0.1, 0.35, 0.5, 0.9, 1.0]), min_size=1, max_size=3)


def search(worlds, probabilities, pulls, noiseless=False):
    """The best total over whole histories, where a world lists every arm's mean. It keeps no sufficient statistic."""
    if pulls == 0 or not probabilities.any():
        return 0.0
    totals = []
    for arm in worlds.T:
        outcomes = [arm == value for value in set(arm)] if noiseless else [arm, 1 - arm]
        totals.append(
            probabilities @ arm + sum(search(worlds, probabilities * seen, pulls - 1, noiseless) for seen in outcomes)
        )
    return max(totals)


def independent_worlds(reservoir, arms):
    picks = np.array(list(itertools.product(range(len(reservoir.means)), repeat=arms)))
    return reservoir.means[picks], reservoir.weights[picks].prod(axis=1)


@pytest.mark.parametrize(
    ("source", "pulls", "value"),
    [
        (TWO, 2, 1.09),
        (TWO, 3, 1.725),
        (TWO, 5, 3.09445),
        (TWO, 10, 6.8174993561),
        (Reservoir([0, 1], [0.9, 0.1]), 10, 10 - 9 * (1 - 0.9**10)),
        (THREE, 6, 3.436376),
        (THREE, 10, 6.7471108776),
        (Arms([0.2, 0.8]), 2, 1.18),
        (Arms([0.2, 0.8] * 2), 2, 1.12),
        (Arms([0.2, 0.8] * 3), 2, 1.108),
        (Arms([0.2, 0.8]), 10, 7.213934336),
        (Arms([0.2, 0.8] * 2), 10, 7.117850624),
        (Arms([0.2, 0.8] * 3), 10, 7.044636370),
        (Arms([0.1, 0.5, 0.9]), 10, 7.686832065),
        (Arms([0, 0, 0, 1]), 10, 8.5),
    ],
)
def test_exact_values(source, pulls, value):
    found = adversary_value(source, pulls)
    assert found.exact
    assert found.low == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    ("source", "pulls", "value"),
    [
        (TWO, 10, 6.8174993561),
        (TWO, 100, 80 - 4 / 3),
        (THREE, 6, 3.431376),
        (THREE, 10, 6.7315073856),
        (BetaReservoir(), 100, 85.534833),
        (BetaReservoir(), 1000, 950.459252),
    ],
)
def test_values_without_recall(source, pulls, value):
    assert stopping_value(source, pulls) == pytest.approx(value, abs=1e-6)


@given(means, st.integers(1, 4), st.booleans())
def test_reservoir_adversary_equals_a_search_over_histories(values, pulls, noiseless):
    reservoir = Reservoir(values, range(1, len(values) + 1), noiseless=noiseless)
    truth = search(*independent_worlds(reservoir, pulls), pulls, noiseless)
    assert exact_value(reservoir, pulls) == pytest.approx(truth, abs=1e-12)


def test_a_search_confirms_that_going_back_can_pay():
    assert search(*independent_worlds(TWO, 5), 5) == pytest.approx(3.09445)
    assert exact_value(THREE, 6) - stopping_value(THREE, 6) == pytest.approx(0.005)


@given(means, st.integers(1, 4))
def test_permutation_adversary_equals_a_search_over_histories(values, pulls):
    worlds = np.array(list(itertools.permutations(values)))
    truth = search(worlds, np.full(len(worlds), 1 / len(worlds)), pulls)
    assert exact_value(Arms(values), pulls) == pytest.approx(truth, abs=1e-12)


@pytest.mark.parametrize("source", [TWO, THREE, BetaReservoir(), BetaReservoir(2, 5), Arms([0.1, 0.5, 0.9])])
def test_the_range_holds_the_exact_value(source, monkeypatch):
    monkeypatch.setattr("bellfit.bandits.adversary.QUICK_STATES", 0)
    found = adversary_value(source, 8)
    assert found.low - 1e-12 <= exact_value(source, 8) < found.high


def test_a_shorter_trial_earns_less():
    values = [stopping_value(BetaReservoir(), 100, trial=trial) for trial in (1, 5, 30, 100)]
    assert values == sorted(set(values))


def test_rounding_up_many_means_keeps_their_weight_and_never_lowers_them():
    reservoir = Reservoir(np.random.default_rng(0).random(5000))
    values, weights = reservoir.rounded_up(200)
    assert weights.sum() == pytest.approx(1)
    assert values[-1] == reservoir.best
    assert reservoir.mean < values @ weights < reservoir.mean + 0.04


def test_expected_best_matches_closed_forms():
    draws = np.arange(1, 2001)
    assert BetaReservoir().expected_best(2000) == pytest.approx(draws / (draws + 1), abs=1e-9)
    assert BetaReservoir(3, 1).expected_best(2000) == pytest.approx(3 * draws / (3 * draws + 1), abs=1e-9)
    assert TWO.expected_best(10).sum() == pytest.approx(7.400586, abs=1e-6)
    assert Arms([0.1, 0.5, 0.9]).expected_best(4) == pytest.approx([0.5, 2.3 / 3, 0.9, 0.9])


@pytest.mark.parametrize(
    ("pulls", "values", "average", "minimax"),
    [(100, (49.5, 68.580365), 5.687884, 5.76486), (1000, (499.5, 681.281832), 58.364232, 59.3184)],
)
def test_twin_reservoirs(pulls, values, average, minimax):
    assert [exact_value(twin, pulls) for twin in twin_reservoirs(pulls)] == pytest.approx(values, abs=1e-6)
    assert least_average_regret(pulls) == pytest.approx(average, abs=1e-6)
    assert minimax_regret(pulls) == pytest.approx(minimax, abs=1e-4)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Reservoir([]),
        lambda: Reservoir([0.5, float("nan")]),
        lambda: Reservoir([0.5, 2]),
        lambda: Reservoir([0.5], [0]),
        lambda: Reservoir([0.5, 0.6], [1]),
        lambda: Arms(["a"]),
        lambda: BetaReservoir(0, 1),
        lambda: adversary_value(TWO, 0),
    ],
)
def test_bad_input_is_refused(build):
    with pytest.raises(InputError):
        build()


@pytest.mark.parametrize(("source", "pulls"), [(TWO, 40), (Arms(np.linspace(0, 1, 30)), 5)])
def test_an_exact_value_out_of_reach_is_refused(source, pulls):
    with pytest.raises(LimitError):
        exact_value(source, pulls)
