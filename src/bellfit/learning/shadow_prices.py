"""A first guess at a budget's prices: the duals of the linear programme over occupancies (Altman, 1999).

The programme is that of the log's own coarse model, in which the states of one neighbourhood count as one.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats
from bellfit.learning.limits import Limit
from bellfit.ope.structure import LogStructure

_MAX_SLOTS = 5000  # places times actions. A larger programme could cost more than the fit that it saves.


def shadow_prices(structure: LogStructure, limits: Sequence[Limit]) -> Floats:
    """Return a price for each limit, or zeros where the coarse model has no answer."""
    from scipy.optimize import linprog

    log = structure.log
    place = structure.neighbourhoods if structure.index is None else structure.index.locate(log.states)[0]
    slots, slot = np.unique(place[log.point] * len(log.actions) + log.action, return_inverse=True)
    if len(slots) > _MAX_SLOTS:
        return np.zeros(len(limits))
    rows = np.arange(log.transitions)
    weights = np.ones(log.transitions) if log.weight is None else log.weight
    means = sparse.csr_array((weights / np.bincount(slot, weights)[slot], (slot, rows)))
    shape = (log.transitions, place.max() + 1)
    leaving = sparse.csr_array((np.ones(log.transitions), (rows, place[log.point])), shape)
    arriving = sparse.csr_array((log.discounts(structure.gamma), (rows, place[log.next_point])), shape)
    starts = np.bincount(place, log.start_counts) / log.start_counts.sum()
    with_rows = np.unique(place[log.point])  # What arrives anywhere else is lost.
    solution = linprog(
        -(means @ log.reward),
        A_ub=np.array([means @ limit.costs(log) for limit in limits]),
        b_ub=[limit.most + limit.idle for limit in limits],
        A_eq=(means @ (leaving - arriving)).T.tocsr()[with_rows],
        b_eq=starts[with_rows],
    )
    return np.maximum(-solution.ineqlin.marginals, 0.0) if solution.success else np.zeros(len(limits))
