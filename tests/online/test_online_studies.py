import importlib

import pytest

BROKEN = {
    "golf_coverability": {"exogenous": False},
    "glow_without_completeness": {"has_ratios": False},
    "hybrid_glow": {"expert_share": 0},
    "olive_rounds": {"low_rank": False},
    "witness_gap": {"revealing": False},
    "deep_exploration": {"size": 2},
    "bandit_stopping": {"means": (0.4, 0.6)},
    "relaxed_regret_linear": {"prior": 1},
    "relaxed_regret_instance": {"fixed_reservoir": False},
    "relu_bandit": {"cap": 1},
    "misspecified_bandit": {"true_error": 0.2},
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_claim_holds_only_with_its_premise(name):
    study = importlib.import_module(f"bellfit.studies.{name}")
    assert study.run().holds
    assert not study.run(**BROKEN[name]).holds
