"""Random small planning problems, whose features have nothing to do with their values."""

import numpy as np

import bellfit


def random_problem(seed, deterministic):
    """Return the arguments of `delphi`. Rewards are sparse, and one action often waits for free."""
    rng = np.random.default_rng(seed)
    states = int(rng.integers(3, 9))
    actions = int(rng.integers(2, 4))
    transitions = rng.dirichlet(np.full(states, 0.2), (states, actions))
    if deterministic:
        transitions = np.eye(states)[transitions.argmax(axis=2)]
    rewards = rng.random((states, actions)) * (rng.random((states, actions)) < 0.25)
    if rng.random() < 0.7:
        transitions[:, 0] = np.eye(states)
        rewards[:, 0] = 0
    timing = {"horizon": int(rng.integers(2, 7))} if rng.random() < 0.6 else {"gamma": 0.7}
    start = 0 if rng.random() < 0.5 else rng.dirichlet(np.ones(states))
    mdp = bellfit.FiniteMDP(transitions, rewards, start=start, **timing)
    best = np.atleast_2d(bellfit.solve(mdp).actions)
    psi = np.eye(states) if rng.random() < 0.25 else rng.normal(size=(states, rng.integers(1, 4)))
    return {
        "env": mdp,
        "features": lambda state, step: psi[state],
        "expert": lambda state, step: best[step % len(best), state],
        "deterministic": deterministic,
        **timing,
    }


def exact_loss(problem, plan):
    """The expert is optimal."""
    mdp = problem["env"]
    actions = [[plan.act(mdp, state, step) for state in range(mdp.n_states)] for step in range(mdp.horizon or 1)]
    earned = bellfit.evaluate_policy(mdp, actions if mdp.horizon else actions[0]).start_value
    return bellfit.solve(mdp, 1e-10).start_value - earned
