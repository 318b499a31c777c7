"""Ways to find the secret of the lower-bound tree. All see it through a generative model alone."""

import numpy as np

from bellfit.base.errors import InputError
from bellfit.instances.tree import LowerBoundTree
from bellfit.simulators.protocols import Generative


def scan(simulator: Generative, queries: int) -> int:
    """Try the root's actions in turn until one pays. If none has, guess the next. It needs a horizon above 1."""
    root = simulator.start()
    tried = min(queries, len(simulator.actions) - 1)
    for action in range(tried):
        simulator.place(root)
        if simulator.step(action).reward > 0:
            return action
    return tried


def scan_pairs(simulator: Generative, layout: LowerBoundTree, queries: int) -> int:
    """Play one action in the state below another, which pays if either is the secret. It needs a horizon above 2."""
    root = simulator.start()
    pairs = min(queries, layout.actions // 2)
    for first in range(0, 2 * pairs, 2):
        simulator.place(layout.child(root, first))
        if simulator.step(first + 1).reward > 0:
            simulator.place(root)
            return first if simulator.step(first).reward > 0 else first + 1
    return min(2 * pairs, layout.actions - 1)


def regress(simulator: Generative, layout: LowerBoundTree, queries: int) -> int:
    """Sample a basis of actions at one last-stage state, solve for theta, and return the action nearest to it.

    `layout` gives the features. Its own secret plays no part, so it may be any member of the family.
    """
    basis = range(layout.vectors.dimension)
    spare = layout.actions - len(basis)
    if layout.horizon is None or queries < len(basis) or (layout.horizon > 2 and spare < 2):
        raise InputError(f"This planner needs a horizon, {len(basis)} queries, and two actions outside the basis.")
    state = layout.starts()[0]
    for stage in range(layout.horizon - 1):
        state = layout.child(state, len(basis) + stage % spare)
    simulator.place(state)
    draws = (simulator.sample(action, queries // len(basis)) for action in basis)
    means = np.array([each.rewards @ each.counts / each.counts.sum() for each in draws])
    features = np.array([layout.features(state, action) for action in basis])
    shared = features[:, 0] * layout.theta[0]  # The first coordinate of theta is the same for every secret.
    return layout.vectors.nearest(np.linalg.solve(features[:, 1:], means - shared))
