"""Each instance's defining property, by the exact solver, which knows nothing of how the instance was built."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellfit import solve
from bellfit.base.errors import InputError, LimitError
from bellfit.instances.gap import ConstantGap
from bellfit.instances.hypercube import Hypercube, random_corner
from bellfit.instances.hypercube_planners import regress_corner
from bellfit.instances.paths import LinearChain, SecretPath
from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.tree_planners import regress, scan, scan_pairs
from bellfit.instances.vectors import DualBCH, Listed, kerdock, near_orthogonal, simplex
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.simulators.meter import Counted

SOME_KERDOCK = Listed(kerdock().rows[::13], 0.25)


def linear_solution(instance, stages=None):
    table = instance.tabulate(stages)
    solution = solve(table.mdp, tol=1e-10)
    features = table.of_pairs(instance.features)
    return table, solution, features, np.abs(features @ instance.theta - solution.q).max(axis=1)


@pytest.mark.parametrize("vectors", [simplex(4), simplex(7), kerdock(), *map(near_orthogonal, (21, 32, 45))])
def test_vectors_are_unit_and_as_orthogonal_as_they_say(vectors):
    rows = vectors[np.arange(vectors.count)]
    assert np.abs(rows @ rows.T - np.eye(vectors.count)).max() == pytest.approx(vectors.coherence)
    assert np.linalg.matrix_rank(rows[: vectors.dimension]) == vectors.dimension
    target = np.random.default_rng(0).normal(size=vectors.dimension)
    assert vectors.nearest(target) == np.argmax(rows @ target)


@pytest.mark.parametrize(("dimension", "terms"), [(64, 2), (128, 2), (256, 2), (512, 2), (1024, 2), (128, 3), (256, 3)])
def test_large_codes_have_their_coherence(dimension, terms):
    # The code is linear, so products with vector 0 are all the products there are.
    code = DualBCH(dimension, terms)
    basis = code[np.arange(dimension)] * np.sqrt(dimension)
    firsts = np.arange(dimension, code.count, dimension)
    largest = max(np.abs(code[part] @ basis.T).max() for part in np.array_split(firsts, 32))
    assert largest / np.sqrt(dimension) == pytest.approx(code.coherence)


@pytest.mark.parametrize(("dimension", "terms"), [(100, 2), (512, 3), (512, 4), (777, 4), (4096, 4)])
def test_any_dimension_has_many_vectors_within_their_coherence(dimension, terms):
    vectors = near_orthogonal(dimension, terms)
    rows = vectors[np.random.default_rng(0).choice(vectors.count, 500, replace=False)]
    assert vectors.count > (dimension / 2) ** terms and rows.shape == (500, dimension)
    assert vectors.coherence / 3 < np.abs(rows @ rows.T - np.eye(500)).max() <= vectors.coherence + 1e-12 < 0.2501


@pytest.mark.parametrize(("block_all", "states"), [(True, 26), (False, 11)])
def test_tree_has_its_worked_values(block_all, states):
    tree = LowerBoundTree(simplex(4), 3, 0, block_all=block_all)
    table, solution, _, errors = linear_solution(tree)
    assert len(table.states) == states
    assert solution.q[0] == pytest.approx([199 / 324] + [16 / 81] * 4)
    assert tree.optimal_value == pytest.approx(199 / 324)
    assert tree.branches(tree.child(tree.child(tree.starts()[0], 1), 2), 3)[1].probability == pytest.approx(77 / 2592)
    assert errors.max() < 1e-12


@given(st.integers(1, 4), st.integers(0, 11), st.sampled_from([1.0, 0.9, 2 / 3]))
def test_tree_is_linear_and_bounded_at_every_pair(horizon, secret, gamma):
    tree = LowerBoundTree(SOME_KERDOCK, horizon, secret, gamma=gamma)
    table, solution, features, errors = linear_solution(tree)
    assert errors.max() < 1e-12
    assert np.linalg.norm(features, axis=2).max() <= 1 + 1e-12
    assert table.mdp.rewards.min() >= 0 and table.mdp.rewards.max() <= 1
    reachable = ~table.of_states(lambda state: state[2] == secret)
    psi = table.of_states(tree.state_features)
    assert (psi @ tree.state_theta)[reachable] == pytest.approx(solution.v[reachable], abs=1e-12)
    assert np.linalg.norm(psi, axis=1).max() <= 1 + 1e-12


def test_deep_tree_is_linear_relative_to_its_tiny_values():
    table, _, _, errors = linear_solution(LowerBoundTree(simplex(5), 30, 2, rho=0.2))
    assert (errors * table.of_states(lambda state: 2.0 ** state[0])).max() < 1e-9


@pytest.mark.parametrize("gamma", [2 / 3, 0.9])
def test_endless_tree_is_worth_three_quarters(gamma):
    table, solution, _, errors = linear_solution(LowerBoundTree(simplex(4), None, 0, gamma=gamma), stages=12)
    assert solution.q[0] == pytest.approx([3 / 4] + [1 / 3] * 4)
    assert errors[table.of_states(lambda state: state[0] < 12)].max() < 1e-12


def test_scan_spends_one_query_an_action():
    simulator = Counted(LowerBoundTree(kerdock(), 5, 17).simulator())
    assert (scan(simulator, 1000), simulator.meter.samples) == (17, 18)
    assert scan(simulator, 5) == 5


@pytest.mark.parametrize("horizon", [1, 2, 30])
def test_regress_reads_a_noiseless_secret_from_one_basis_without_looking_at_it(horizon):
    layout = LowerBoundTree(DualBCH(32), horizon, 0)
    for secret in (3, 32, 33, 1023):
        simulator = Counted(LowerBoundTree(layout.vectors, horizon, secret, noisy=False).simulator())
        assert (regress(simulator, layout, 32), simulator.meter.samples) == (secret, 32)


@pytest.mark.parametrize("horizon", [1, 4])
def test_constant_gap_has_its_worked_values(horizon):
    _, solution, _, errors = linear_solution(ConstantGap(simplex(6), horizon, 2))
    ordered = np.sort(solution.q[:-1])
    assert errors.max() < 1e-12
    assert solution.start_value == pytest.approx(9 / 56)
    assert (ordered[:, -1] - ordered[:, -2]).min() == pytest.approx(1 / 24)


@pytest.mark.parametrize(("bits", "wrong", "rounds", "value"), [(4, 2, 3, 0.5625), (8, 4, 1, 19 / 32)])
def test_hypercube_has_linear_optimal_values(bits, wrong, rounds, value):
    cube = Hypercube([-1] * wrong + [1] * (bits - wrong), rounds)
    _, solution, features, errors = linear_solution(cube)
    assert solution.start_value == pytest.approx(value)
    assert errors.max() < 1e-12
    assert np.linalg.norm(features, axis=2).max() < 1


def test_hypercube_expert_is_linear_and_not_optimal():
    cube = Hypercube([-1, 1, -1, -1], 3, quadratic=False)
    table = cube.tabulate()
    expert = evaluate_policy(table.mdp, table.of_states(cube.expert))
    assert table.of_states(cube.state_features) @ cube.theta == pytest.approx(expert.v, abs=1e-12)
    assert (expert.start_value, solve(table.mdp).start_value) == pytest.approx((1 / 4, 27 / 64))


def test_secret_path_has_a_linear_optimal_policy():
    path = SecretPath(5, 0b10110)
    table = path.tabulate()
    greedy = (table.of_pairs(path.features) @ path.theta).argmax(axis=1)
    assert np.array_equal(greedy, table.of_states(path.expert))
    assert evaluate_policy(table.mdp, greedy).start_value == pytest.approx(1)
    assert evaluate_policy(table.mdp, np.full((len(greedy), 2), 0.5)).start_value == pytest.approx(1 / 32)


def test_linear_chain_is_linear():
    assert linear_solution(LinearChain(SOME_KERDOCK, 4, 3))[-1].max() < 1e-12


@pytest.mark.parametrize(
    "instance",
    [LowerBoundTree(simplex(4), 2, 0), ConstantGap(simplex(6), 3, 0), Hypercube([1, -1, -1, 1], 1)],
)
def test_simulated_returns_match_the_table(instance):
    table = instance.tabulate()
    truth = evaluate_policy(table.mdp, np.full(table.mdp.rewards.shape, 1 / instance.actions)).start_value
    simulator, rng, returns = instance.simulator(1), np.random.default_rng(2), np.zeros(2000)
    for episode in range(len(returns)):
        simulator.start()
        ended = False
        while not ended:
            _, reward, ended, _ = simulator.step(rng.integers(instance.actions))
            returns[episode] += reward
    assert abs(returns.mean() - truth) < 4 * returns.std() / np.sqrt(len(returns))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LowerBoundTree(simplex(4), None, 0, gamma=0.5), "grow past 1"),
        (lambda: LowerBoundTree(simplex(4), None, 0), "endless"),
        (lambda: LowerBoundTree(simplex(3), 2, 0), "above rho"),
        (lambda: LowerBoundTree(simplex(4), 2, 5), "secret"),
        (lambda: LowerBoundTree(simplex(4), None, 0, gamma=0.9).tabulate(), "stages"),
        (lambda: LowerBoundTree(simplex(4), 2, 0).simulator().step(0), "Start one"),
        (lambda: LowerBoundTree(simplex(4), 2, 0).simulator().step(5), "not an action"),
        (lambda: LowerBoundTree(simplex(4), 2, 0).simulator().place((9, 1, 0)), "not a state"),
        (lambda: ConstantGap(kerdock(), 2, 0), "above rho"),
        (lambda: Hypercube([1] * 7 + [-1], 1), "a quarter"),
        (lambda: random_corner(1, np.random.default_rng(0)), "bits"),
        (lambda: near_orthogonal(16, 3), "pairs"),
        (lambda: DualBCH(48), "power of two"),
        (lambda: DualBCH(512, 4).nearest(np.ones(512)), "too many to search"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_end_of_a_round_is_the_state_that_playing_reaches():
    cube = Hypercube([-1] * 4 + [1] * 4, 3)
    flips = np.array([[0, 0, 0, 0, 1, 1, 0, 1], [0, 1, 0, 0, 1, 0, 0, 0]], bool)
    actions = [4, 5, 7, *[7] * 5, 1, 4, *[4] * 5]
    simulator = cube.simulator()
    simulator.start()
    assert [simulator.step(action).observation for action in actions][-1] == cube.end_of_round(flips)


def test_a_large_cube_can_be_played_but_lists_no_features():
    cube = Hypercube(random_corner(100, np.random.default_rng(0)), 2)
    assert tuple(regress_corner(cube.simulator(), Hypercube([1, -1] * 50, 2), 10**12)) == cube.secret
    with pytest.raises(LimitError, match="too many to list"):
        cube.state_features(cube.starts()[0])


@pytest.mark.parametrize("dimension", [4, 5])
def test_the_search_by_pairs_names_every_secret(dimension):
    family = [LowerBoundTree(simplex(dimension), None, secret, gamma=0.9) for secret in range(dimension + 1)]
    assert [scan_pairs(tree.simulator(), family[0], 9) for tree in family] == list(range(dimension + 1))


def test_a_huge_table_is_refused_before_it_is_built():
    with pytest.raises(LimitError, match="simulator"):
        LowerBoundTree(DualBCH(128, 3), 5, 0).tabulate()
