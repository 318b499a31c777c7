"""Every claim holds on a small run, and fails once its premise is broken."""

import pytest

from bellfit.report.figures import plot
from bellfit.studies.frame.measures import mostly, rarely
from bellfit.studies.frame.runner import studies

# id: (settings that shrink the study, settings that break its premise)
CASES = {
    "aliased-pair": ({}, {"aliased": False}),
    "baird": ({}, {"gamma": 0.8}),
    "brm-deterministic": ({"runs": 6, "sizes": (300, 20_000)}, {"successors": 4}),
    "brm-stochastic": ({}, {"probability": 1.0}),
    "bvft": ({"runs": 5, "states": 40}, {"realizable": False}),
    "chain-completion": ({}, {"complete": False}),
    "conjecture": ({"runs": 50, "sizes": (16, 16_384)}, {"coverage": 0.1}),
    "consistency": ({"guesses": 5, "rollouts": 100}, {"greedy": True}),
    "constant-gap": ({"horizon": 5}, {"rho": 0.25}),
    "delphi-bound": ({"dimensions": (8,), "horizons": (5,)}, {"misfit": 5.0}),
    "delphi-misspecified": ({"dimension": 4, "runs": 1, "steps": 2}, {"excess": 2000}),
    "delphi-tree": ({"dimension": 5, "horizons": (5, 30)}, {"knows_secret": False}),
    "doubling-chain": ({}, {"complete": True}),
    "expert-policy": ({"dimension": 6}, {"secrets": 4}),
    "expert-values": ({"bits": 4}, {"degree": 1}),
    "few-actions": ({"rounds": 1}, {"degree": 3}),
    "fqi-completeness": ({"length": 5}, {"ones": 499}),
    "fqi-concentrability": ({"runs": 40}, {"starve_best": False}),
    "fqi-sample-size": ({"runs": 15, "sizes": (300, 300_000)}, {"same_model": False}),
    "lstd-factor": ({"chains": 8}, {"ridge": 1.0}),
    "lstd-on-policy": ({"chains": 4}, {"on_policy": False}),
    "minimax": ({}, {"helped": False}),
    "model-closure": ({"runs": 10, "sizes": (3, 8)}, {"in_family": False}),
    "monte-carlo": ({"runs": 15}, {"logged_mean": 0.9}),
    "realizability-hierarchy": ({}, {"blur": 0.1}),
    "separation-all-policies": ({"runs": 5, "horizon": 1, "terms": 2}, {"all_linear": False}),
    "separation-bandit": ({"runs": 10, "dimension": 32, "terms": 2}, {"easy_horizon": 30}),
    "separation-deterministic": ({"runs": 4, "actions": 4}, {"deterministic": False}),
    "singular-lstd": ({}, {"coverage": 0.1}),
    "tensorplan-bound": ({"dimensions": (4,)}, {"better_share": 0.5}),
    "tensorplan-misspecified": ({"dimension": 3, "runs": 1, "steps": 2}, {"excess": 2000}),
    "tree-discounted": ({"runs": 30, "dimensions": (8, 16)}, {"secret_share": 0.1}),
    "tree-lower-bound": ({"runs": 5, "dimension": 32, "terms": 2, "horizons": (2, 20)}, {"noisy": False}),
    "two-states": ({}, {"coverage": 0.1}),
    "unbounded-concentrability": ({"runs": 40, "depth": 4, "each": 4}, {"noisy": False}),
    "unlearnable-bellman-error": ({}, {"masked": False}),
    "unseen-successor": ({}, {"coverage": 0.1}),
    "value-profiles": ({}, {"misfit": 0.1}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_claim_holds_until_its_premise_is_broken(name):
    (study,), (small, broken) = studies(name), CASES[name]
    assert [check for check in study.run(**small).checks if not check.holds] == []
    assert not study.run(**small | broken).holds


def test_a_study_repeats_with_its_seed_and_draws_its_figure():
    (study,) = studies("lstd-factor")
    first, again, other = (study.run(seed=seed, chains=3) for seed in (1, 1, 2))
    assert first.checks == again.checks != other.checks
    assert plot(first.figure) == plot(again.figure)


def test_the_best_rule_on_the_needle_tree_needs_its_worked_number_of_rows():
    (study,) = studies("unbounded-concentrability")
    assert study.run(runs=1).checks[-1].measured == 79 * 2**10


def test_a_share_of_runs_is_allowed_its_binomial_tail_and_no_more():
    # Of 20 fair tosses, 18 or more heads have the chance 2.0e-4, and 19 or more 2.0e-5.
    assert [rarely("", measured=heads / 20, predicted=0.5, runs=20).holds for heads in (18, 19)] == [True, False]
    assert [mostly("", measured=heads / 20, predicted=0.5, runs=20).holds for heads in (2, 1)] == [True, False]


def test_the_command_prints_the_figures_of_the_slides(cli):
    (claim,) = cli("reproduce", "doubling-chain", "--json").json["claims"]
    assert list(claim["measured"].values())[1:] == pytest.approx([0.501, 0.502, 0.628, 0.756, 1.012])
