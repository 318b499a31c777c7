import numpy as np
import pytest
from tiny_logs import table_of

import bellfit
from bellfit.batch.bvft import bvft_choice, bvft_losses
from bellfit.instances.worlds.business import Offers
from bellfit.ope.importance import importance_sampling
from bellfit.policies.targets import as_target


def test_the_estimators_match_a_hand_calculation():
    table = table_of([("s", "a", 1), ("t", "a", 2), "end"], [("s", "b", 4), "end"])
    log = bellfit.read_log(table.with_columns(propensity=np.array([0.5, 0.25, 0.5])))
    probabilities = np.tile([0.75, 0.25], (3, 1))  # The weights are 1.5, 4.5 and 0.5.
    plain, weighted = importance_sampling(log, probabilities, 0.5)
    assert plain.estimate == pytest.approx((1.5 * 1 + 0.5 * 4.5 * 2 + 0.5 * 4) / 2)
    assert weighted.estimate == pytest.approx((1.5 + 2) / 2 + 0.5 * 9 / 5)


def test_the_standard_errors_match_the_spread_over_logs():
    world = Offers()
    target, found = world.as_function(world.following(world.habit, 0.75)), []
    for seed in range(60):
        log = world.read(world.table(world.following(world.habit, 0.9), 150, np.random.default_rng(seed)))
        probabilities = as_target(target).probabilities_at(log).probabilities
        found.append([(one.estimate, one.standard_error) for one in importance_sampling(log, probabilities, 0.8)])
    estimates, errors = np.array(found).T
    assert errors.mean(axis=1) == pytest.approx(estimates.std(axis=1), rel=0.3)


def test_bvft_ranks_the_true_values_first():
    # A leads to B or C and pays 0; B ends with 1 and C with 0.
    candidates = np.array([[0.5, 0.75, 0.25], [0.5, 1, 0], [0.5, 0.5, 0.5]])
    q, targets = candidates[:, [0, 0, 1, 2]], np.column_stack([candidates[:, 1:], np.ones(3), np.zeros(3)])
    assert bvft_losses(q, targets, 0.1) == pytest.approx([np.sqrt(1 / 32), 0, np.sqrt(1 / 8)])
    assert bvft_choice(q, targets) == 1
