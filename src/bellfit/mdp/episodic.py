"""An undiscounted model as a shortest-path problem, in which every endless policy loses without bound.

A set of states in which one can wander for ever at no reward has one value. It becomes a single node, with one more
action: stop. Terminal states are the simplest such sets. What loops remain must lose, or the model is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Ints
from bellfit.base.errors import InputError
from bellfit.mdp.graph import end_components, routes
from bellfit.mdp.rows import UNIT_ROUNDOFF, Rows
from bellfit.mdp.stage import Stage
from bellfit.mdp.sweeps import best_rows

_MEND = "Use a discount below 1 or a horizon, or let the process end."


class EndlessError(InputError):
    """An undiscounted return is not a finite number."""


@dataclass(frozen=True, eq=False)
class ShortestPath:
    original: Rows
    idle: Bools  # the original rows that wander at no reward
    nodes: Ints  # the node of each state
    rows: Rows  # over the nodes; the row that stops is empty
    pairs: Ints  # the original row of each of those, or -1 for stopping
    proper: Ints  # a policy over the nodes that surely stops

    def expand(self, policy: Ints) -> Ints:
        """Turn a policy over the nodes into original rows. Inside a node, it walks to the state that leaves."""
        expanded = np.empty(self.original.states, np.uint32)
        best_rows(self.original.first, self.idle * 1.0, expanded)
        leaving = self.pairs[policy][self.pairs[policy] >= 0]
        doors = np.zeros(self.original.states, bool)
        doors[self.original.owner[leaving]] = True
        routes(replace(self.original, rewards=np.where(self.idle, 0.0, -np.inf)), doors, expanded)
        expanded[self.original.owner[leaving]] = leaving
        return expanded


def shortest_path_form(stage: Stage, name: Callable[[int], str]) -> ShortestPath:
    """Refuse a model in which some best return is not finite. `name` gives the words for a pair."""
    original = Rows.of(stage, 1.0)
    original = replace(original, matrix=sparse.csr_array(original.matrix))
    idle, labels = end_components(original, original.rewards == 0)
    nodes, count = labels.astype(np.int64), labels.max() + 1
    kept = np.flatnonzero(~idle & (original.rewards > -np.inf))
    stopping = np.unique(nodes[original.owner[idle]])
    owners = np.concatenate([stopping, nodes[original.owner[kept]]])
    order = np.argsort(owners, kind="stable")
    pairs = np.concatenate([np.full(len(stopping), -1), kept])[order]
    going = np.flatnonzero(pairs >= 0)
    moves = (sparse.csr_array((np.ones(len(going)), (going, pairs[going])), (len(pairs), len(idle)))) @ original.matrix
    matrix = sparse.csr_array((moves.data, nodes[moves.indices], moves.indptr), shape=(len(pairs), count))
    first = np.searchsorted(owners[order], np.arange(count + 1)).astype(np.uint32)
    rewards = np.where(pairs >= 0, original.rewards[pairs], 0.0)
    rows = Rows(first, rewards, matrix, 1.0, original.width, original.sum_error + UNIT_ROUNDOFF)

    if (row := _loop_that_does_not_lose(rows, pairs >= 0)) is not None:
        raise EndlessError(
            f"{name(pairs[row])}: this lies on a loop that can earn rewards for ever, so the undiscounted return is "
            f"unbounded or has no limit. {_MEND}"
        )
    proper = first[:-1].copy()  # A node that can stop has that row first.
    can_stop = routes(rows, pairs[proper] < 0, proper)
    if not can_stop.all():
        looping, _ = end_components(rows, ~can_stop[rows.owner])
        raise EndlessError(
            f"{name(pairs[(looping & (rewards < 0)).argmax()])}: from here the process never ends and keeps losing, "
            f"so the undiscounted return is unbounded. {_MEND}"
        )
    return ShortestPath(original, idle, nodes, rows, pairs, proper)


def _loop_that_does_not_lose(rows: Rows, going: Bools) -> int | None:
    """Return a paying row of a loop whose mean reward is 0 or more, if there is one."""
    paying = rows.rewards > 0
    looping = end_components(rows, going)[0] if paying.any() else paying
    if not (looping & paying).any():
        return None
    if (free := end_components(rows, looping & (rows.rewards >= 0))[0] & paying).any():
        return int(free.argmax())

    from scipy.optimize import linprog

    # Find the steady flow round the loops with the best ratio of net reward to the rewards' sizes.
    used = np.flatnonzero(looping)
    leaving = sparse.csr_array((np.ones(len(used)), (rows.owner[used], np.arange(len(used)))), (rows.states, len(used)))
    rewards = rows.rewards[used] / rows.rewards[used].max()
    balance = sparse.vstack([leaving - rows.matrix[used].T, np.abs(rewards)[None]])
    flow = linprog(-rewards, A_eq=balance, b_eq=np.append(np.zeros(rows.states), 1.0))
    return int(used[(flow.x * rewards).argmax()]) if flow.status == 0 and flow.fun < 1e-9 else None
