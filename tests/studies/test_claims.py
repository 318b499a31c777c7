"""Every claim holds on a small run, and fails once its premise or its algorithm is broken."""

import importlib
from typing import NamedTuple

import pytest

import bellfit
from bellfit.report.figures import plot
from bellfit.studies.frame.finding import KINDS
from bellfit.studies.frame.measures import mostly, rarely
from bellfit.studies.frame.runner import studies


class Case(NamedTuple):
    small: dict  # settings that shrink the study
    premise: dict | None = None  # settings that break its premise
    # A function that it runs, and keywords that spoil it. A learner without such a keyword gets a stand-in instead.
    algorithm: tuple | None = None


SHORT_SIGHTED = {"gamma": 0.5}
BAD_FQI = ("frame.measures.fqi", SHORT_SIGHTED)
BAD_LSTD = ("frame.measures.lstd", SHORT_SIGHTED)
NO_EXPERT = ("delphi", {"max_queries": 0})
NO_SEARCH = ("tensorplan", {"max_nodes": 1})
BLIND_REGRESSION = ("frame.measures.regress", lambda *_: 0)

CASES = {
    "aliased-pair": Case({}, {"aliased": False}),
    "baird": Case({}, {"gamma": 0.8}, ("descend", {"through_target": False})),
    "bandit-stopping": Case({}, {"means": (0.4, 0.6)}),
    "brm-deterministic": Case({"runs": 6, "sizes": (300, 20_000)}, {"successors": 4}, ("linear_brm", SHORT_SIGHTED)),
    "brm-stochastic": Case({}, {"probability": 1.0}, ("linear_brm", {"double_sample": False})),
    "bvft": Case({"runs": 5, "states": 40}, {"realizable": False}, ("bvft_choice", lambda *_: 0)),
    "chain-completion": Case({}, {"complete": False}, ("fqi", SHORT_SIGHTED)),
    "conjecture": Case({"runs": 50, "sizes": (16, 16_384)}, {"coverage": 0.1}, ("_likelier_family", lambda *_: 0)),
    "consistency": Case({"guesses": 5, "rollouts": 100}, {"greedy": True}, ("Lookahead", {"greedy": True})),
    "constant-gap": Case({"horizon": 5}, {"rho": 0.25}),
    "deep-exploration": Case({}, {"size": 2}, ("explore", {"method": "epsilon-greedy"})),
    "delphi-bound": Case({"dimensions": (3, 6), "horizons": (5,)}, {"misfit": 5.0}, NO_EXPERT),
    "delphi-imitation": Case({"dimension": 6, "horizons": (3, 12)}, None, NO_EXPERT),
    "delphi-misspecified": Case({"dimension": 4, "runs": 1}, {"excess": 100}, NO_EXPERT),
    "delphi-tree": Case({"rounds": (8,)}, None, NO_EXPERT),
    "doubling-chain": Case({}, {"complete": True}, ("fqi", SHORT_SIGHTED)),
    "expert-policy": Case({"dimension": 6}, {"secrets": 4}, ("_finds_path", lambda *_: False)),
    "expert-values": Case(
        {"bits": 4, "sizes": (96, 288), "runs": 2}, {"knows_secret": False}, ("questions_until_near", lambda *_: 1)
    ),
    "few-actions": Case(
        {"bits": 4, "rounds": 1, "large_bits": 128, "large_rounds": (2, 128)},
        {"large_rounds": (128, 128)},
        ("guess_corner", lambda *_: None),
    ),
    "fqi-completeness": Case({"length": 5}, {"ones": 499}, BAD_FQI),
    "fqi-concentrability": Case({"runs": 10}, {"starve_best": False}, BAD_FQI),
    "fqi-sample-size": Case({"runs": 10, "sizes": (300, 37_500)}, {"same_model": False}, BAD_FQI),
    "glow-without-completeness": Case({}, {"has_ratios": False}, ("glow", {"beta": 1e9})),
    "golf-coverability": Case({}, {"exogenous": False}, ("golf", {"beta": 1e9})),
    "hybrid-glow": Case({}, {"expert_share": 0}, ("glow", {"log": None})),
    "lstd-factor": Case({"chains": 8}, None, BAD_LSTD),
    "lstd-on-policy": Case({"chains": 4}, {"on_policy": False}, BAD_LSTD),
    "lstd-sup-norm": Case({"chains": 4}, {"coverage": 0.1}, BAD_LSTD),
    "minimax": Case({}, {"helped": False}, ("minimax", SHORT_SIGHTED)),
    "misspecified-bandit": Case({}, {"linear": True}, ("phased_elimination", {"noise": 1e4})),
    "misspecified-values": Case({"runs": 8, "horizons": (12,)}, {"linear": True}, ("regress_leaves", lambda *_: 0)),
    "model-closure": Case({"runs": 10, "sizes": (3, 8)}, {"in_family": False}, ("minimax", SHORT_SIGHTED)),
    "monte-carlo": Case({"runs": 5}, {"logged_mean": 0.9}, BAD_FQI),
    "olive-rounds": Case({}, {"low_rank": False}, ("olive", {"epsilon": 9})),
    "realizability-hierarchy": Case({}, {"blur": 0.1}),
    "relaxed-regret-instance": Case({"runs": 10}, {"fixed_reservoir": False}, ("simulate_runs", {"name": "1-failure"})),
    "relaxed-regret-linear": Case({}, {"prior": 1}),
    "relu-bandit": Case({"runs": 30}, {"cap": 1}, ("search_then_solve", {"pulls": 10})),
    "separation-all-policies": Case({"runs": 8, "chains": 1}, None, ("design_policy_iteration", {"horizon": 1})),
    "separation-bandit": Case({"runs": 10, "dimension": 32, "terms": 2}, {"easy_horizon": 30}, BLIND_REGRESSION),
    "separation-deterministic": Case({"runs": 4, "actions": 4}, {"deterministic": False}, BLIND_REGRESSION),
    "singular-lstd": Case({}, {"coverage": 0.1}),
    "tensorplan-bound": Case({"dimensions": (4,)}, {"better_share": 0.5}, NO_SEARCH),
    "tensorplan-misspecified": Case({"dimension": 3, "runs": 1}, {"excess": 100}, NO_SEARCH),
    "tree-discounted": Case({"runs": 15, "dimensions": (8, 16)}, {"endless": False}, BLIND_REGRESSION),
    "tree-lower-bound": Case(
        {"runs": 5, "dimension": 32, "terms": 2, "horizons": (2, 20)}, {"noisy": False}, BLIND_REGRESSION
    ),
    "two-states": Case({}, {"coverage": 0.1}, BAD_LSTD),
    "unbounded-concentrability": Case(
        {"runs": 40, "depth": 4, "each": 12}, {"noisy": False}, ("frame.measures.fqi", {"iterations": 1})
    ),
    "unlearnable-bellman-error": Case({}, {"masked": False}),
    "unseen-successor": Case({}, {"coverage": 0.1}),
    "value-profiles": Case({"runs": 6}, {"misfit": 0.1}, ("learn_from_profiles", SHORT_SIGHTED)),
    "witness-gap": Case({}, {"revealing": False}, ("eliminate_models", {"epsilon": 9})),
}
NEEDS_JAX = "dqn-and-brm"  # It is broken beside the network's own tests.


def test_every_study_states_its_kind_and_has_a_case():
    assert {study.id for study in studies()} == {*CASES, NEEDS_JAX}
    for study in studies():
        assert importlib.import_module(study.run.__module__).KIND in KINDS
    runs = {study.id for study in studies() if study.kind == "run"}
    assert {name for name in runs - {NEEDS_JAX} if CASES[name].algorithm is None} == set()


@pytest.mark.parametrize("name", CASES)
def test_the_claim_holds_until_its_premise_or_its_algorithm_is_broken(name, monkeypatch):
    (study,) = studies(name)
    small, premise, algorithm = CASES[name]
    assert [check for check in study.run(**small).checks if not check.holds] == []
    assert premise or algorithm
    if premise:
        assert not study.run(**small | premise).holds
    if algorithm:
        spoil(monkeypatch, study, *algorithm)
        assert not study.run(**small).holds


def spoil(monkeypatch, study, path, fault):
    module, _, name = path.rpartition(".")
    home = importlib.import_module(f"bellfit.studies.{module}" if module else study.run.__module__)
    real = getattr(home, name)
    assert getattr(bellfit, name, real) is real, "the study must run the public algorithm"
    monkeypatch.setattr(home, name, fault if callable(fault) else lambda *args, **given: real(*args, **given | fault))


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
