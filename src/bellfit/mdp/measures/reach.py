"""The most that any policy can visit each pair. The best policy differs from one target to the next."""

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import blocks
from bellfit.mdp.evaluation import reached
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.inputs import Place, live_pairs
from bellfit.mdp.solver import Solution, solve_finely
from bellfit.mdp.stage import Matrix, Stage

# Past these sizes the visits are bounded from above: multiplications with a horizon, and states and their product
# with the nonzero probabilities without one. An undiscounted solve counts tenfold.
MAX_WORK = 2 * 10**10
MAX_STATES = 2000
MAX_STATES_BY_ENTRIES = 3 * 10**8
TINY = float(np.finfo(float).tiny)


def largest_occupancies(mdp: FiniteMDP) -> tuple[Floats, bool]:
    """Return max_pi d^pi(s, a) as (steps, S, A), and whether that is exact and not an upper bound."""
    if mdp.horizon is None:
        visits, exact = _endless_visits(mdp)
        return visits * live_pairs(mdp), exact
    reach, exact = step_reach(mdp, mdp.horizon)
    return reach[..., None] * live_pairs(mdp), exact


def best_probabilities(matrix: Matrix, actions: int, probabilities: Floats) -> Floats:
    """Take (next states, targets) probabilities one step back: max_a sum_y P(y | x, a) probabilities[y, target]."""
    return (matrix @ probabilities).reshape(-1, actions, probabilities.shape[1]).max(axis=1)


def _likeliest_moves(stage: Stage) -> Matrix:
    """Return max_a P(y | x, a) as a sparse (S, S) matrix."""
    actions = stage.rewards.shape[1]
    moves = sparse.csr_array(stage.transitions[::actions])
    for action in range(1, actions):
        moves = moves.maximum(sparse.csr_array(stage.transitions[action::actions]))
    return moves


def step_reach(mdp: FiniteMDP, steps: int) -> tuple[Floats, bool]:
    """Return the best chance of being in each state at each step, as (steps, S), and whether it is exact."""
    moves = [_likeliest_moves(stage) for stage in mdp.stages]
    reach = np.empty((steps, mdp.n_states))
    reach[0] = mdp.start
    for step in range(1, steps):  # This lets each source serve all its targets at once, so it is an upper bound.
        move = moves[(step - 1) % len(moves)]
        reach[step] = (reach[step - 1] @ move).clip(TINY * ((reach[step - 1] > 0) @ move > 0), 1)
    if all((move.data[move.data > 0] == 1).all() for move in moves) and mdp.start.max() == 1:
        return reach, True  # Nothing is random, so a state is reached surely or never.
    layers: list[Ints] = [np.flatnonzero(row) for row in reach]
    sizes = np.array([len(layer) for layer in layers], float)
    entries = max(stage.transitions.size for stage in mdp.stages)
    layered_work = sizes @ (np.cumsum(sizes) - sizes) * entries / mdp.n_states + 10**4 * steps**2
    shared_work = steps * entries * mdp.n_states if len(mdp.stages) == 1 else np.inf
    if min(layered_work, shared_work) > MAX_WORK:
        return reach, False
    exact = _shared_reach(mdp, steps)[0] if shared_work <= layered_work else _layered_reach(mdp, layers)
    return exact.clip(TINY * (reach > 0), None), True


def _target_blocks(targets: int, rows: int) -> list[slice]:
    return blocks(targets, max(1, 10**6 // rows))


def _shared_reach(mdp: FiniteMDP, steps: int) -> tuple[Floats, Floats]:
    """Where every step has the same dynamics, one backward pass serves all of them.

    Also return the best chance from any state at the last step, which bounds the reach of every later step.
    """
    reach, ceiling = np.empty((steps, mdp.n_states)), np.empty(mdp.n_states)
    for part in _target_blocks(mdp.n_states, mdp.transitions.shape[0]):
        probabilities: Floats = np.eye(mdp.n_states, part.stop - part.start, -part.start)
        for step in range(steps):
            if step:
                probabilities = best_probabilities(mdp.transitions, mdp.n_actions, probabilities)
            reach[step, part] = mdp.start @ probabilities
        ceiling[part] = probabilities.max(axis=0)
    return reach, ceiling


def reach_and_ceiling(mdp: FiniteMDP, steps: int) -> tuple[Floats, Floats] | None:
    """Return the exact (steps, S) reach of an endless model and an (S,) bound on all later steps, if affordable."""
    if steps * mdp.transitions.size * mdp.n_states > MAX_WORK:
        return None
    reach, ceiling = _shared_reach(mdp, steps)
    return reach, ceiling * reached(_likeliest_moves(mdp.stage()), mdp.start)


def _layered_reach(mdp: FiniteMDP, layers: list[Ints]) -> Floats:
    """Make one backward pass for each step, over only the states that can occur on the way."""
    matrices = []
    for step, layer in enumerate(layers[:-1]):
        pairs = (layer[:, None] * mdp.n_actions + np.arange(mdp.n_actions)).ravel()
        matrices.append(mdp.stage(step).transitions[pairs][:, layers[step + 1]])
    reach = np.zeros((len(layers), mdp.n_states))
    for step, layer in enumerate(layers):
        for part in _target_blocks(len(layer), max(map(len, layers)) * mdp.n_actions):
            probabilities: Floats = np.eye(len(layer), part.stop - part.start, -part.start)
            for matrix in reversed(matrices[:step]):
                probabilities = best_probabilities(matrix, mdp.n_actions, probabilities)
            reach[step, layer[part]] = mdp.start[layers[0]] @ probabilities
    return reach


def reachable(mdp: FiniteMDP) -> Bools:
    """Return the states that some policy can visit in an endless model."""
    return reached(mdp.gamma * _likeliest_moves(mdp.stage()), mdp.start)


def _hurry_to(mdp: FiniteMDP, matrix: Matrix, target: int) -> Solution:
    """Maximise E[gamma^T] over policies, where T is the time of arrival at the target."""
    goal = np.arange(mdp.n_states) == target
    rewards = mdp.gamma * (matrix @ goal.astype(float))
    return solve_finely(FiniteMDP(matrix, rewards, mdp.gamma, allowed=mdp.allowed, terminal=goal))


def _endless_visits(mdp: FiniteMDP) -> tuple[Floats, bool]:
    """To visit (s, a) most, hurry to s, take a, and hurry back. One solve therefore serves all actions of s."""
    gamma, shape = mdp.gamma, mdp.allowed.shape
    targets = reachable(mdp) & ~(mdp.terminal if gamma < 1 else mdp.absorbing)
    work = mdp.n_states * mdp.stage().census.nonzeros * (10 if gamma == 1 else 1)
    exact = mdp.n_states <= MAX_STATES and work <= MAX_STATES_BY_ENTRIES
    if exact:
        matrix = sparse.csr_array(mdp.transitions)
        arrival, comeback = np.zeros(mdp.n_states), np.zeros(shape)
        for target in np.flatnonzero(targets).tolist():
            hurried = _hurry_to(mdp, matrix, target).v.copy()
            hurried[target] = 1.0
            arrival[target] = mdp.start @ hurried
            comeback[target] = gamma * (matrix[target * shape[1] : (target + 1) * shape[1]] @ hurried)
    else:
        entering = _likeliest_moves(mdp.stage()).max(axis=0).toarray().ravel()
        from_elsewhere = gamma * entering / np.maximum(1 - gamma + gamma * entering, TINY)
        arrival = mdp.start + (1 - mdp.start) * from_elsewhere
        staying = mdp.stage().staying()
        comeback = gamma * (staying + (1 - staying) * from_elsewhere[:, None])
    leaving = 1 - comeback
    visits = np.divide(arrival[:, None], leaving, out=np.full(shape, np.inf), where=leaving > 1e-12)
    return np.where(targets[:, None] & mdp.allowed, ((1 - gamma or 1) * visits).clip(TINY), 0.0)[None], exact


def visiting_policy(mdp: FiniteMDP, place: Place, steps: int | None) -> Ints:
    """Return a policy that visits a pair most: (steps, S) actions, or (S,) for the occupancy of an endless model."""
    if steps is None:
        policy = _hurry_to(mdp, mdp.transitions, place.state).actions.copy()
        policy[place.state] = place.action or 0
        return policy
    policy = np.stack([mdp.stage(step).allowed.argmax(axis=1) for step in range(steps)])
    policy[place.step, place.state] = place.action or 0
    probabilities = (np.arange(mdp.n_states) == place.state).astype(float)
    for step in reversed(range(place.step)):
        stage = mdp.stage(step)
        options = np.where(stage.allowed, stage.expect(probabilities), -1.0)
        policy[step], probabilities = options.argmax(axis=1), options.max(axis=1)
    return policy
