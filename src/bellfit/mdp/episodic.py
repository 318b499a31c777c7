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
    idle, nodes = end_components(original, original.rewards == 0)
    rows, pairs = _merged(original, nodes, ~idle & (original.rewards > -np.inf), np.unique(nodes[original.owner[idle]]))
    if (row := _loop_that_does_not_lose(rows)) is not None:
        raise EndlessError(
            f"{name(pairs[row])}: this lies on a loop that can earn rewards for ever, so the undiscounted return is "
            f"unbounded or has no limit. {_MEND}"
        )
    proper, can_stop = _way_out(rows)
    if not can_stop.all():
        looping, _ = end_components(rows, ~can_stop[rows.owner])
        row = int((looping & (rows.rewards < 0)).argmax())
        raise EndlessError(
            f"{name(pairs[row])}: from here the process never ends and keeps losing, "
            f"so the undiscounted return is unbounded. {_MEND}"
        )
    return ShortestPath(original, idle, nodes, rows, pairs, proper)


def with_free_moves(rows: Rows, groups: Ints) -> tuple[Rows, Ints, Ints] | None:
    """Relax a shortest-path problem: moving within a group of states is free, so no optimal value falls.

    Return its rows, each state's node and a policy that surely stops; or None if a loop then earns for ever.
    """
    nowhere = np.zeros(0, np.int64)
    grouped, _ = _merged(rows, groups, rows.rewards > -np.inf, nowhere)
    idle, nodes = end_components(grouped, grouped.going & (grouped.rewards == 0))
    relaxed, _ = _merged(grouped, nodes, ~idle, nowhere)
    return (relaxed, nodes[groups], _way_out(relaxed)[0]) if _loop_that_does_not_lose(relaxed) is None else None


def _merged(rows: Rows, nodes: Ints, keep: Bools, stopping: Ints) -> tuple[Rows, Ints]:
    """Turn states into their nodes, of which some get a row that stops. Also return each row's source, or -1."""
    kept, count = np.flatnonzero(keep), nodes.max() + 1
    owners = np.concatenate([stopping, nodes[rows.owner[kept]]])
    order = np.argsort(owners, kind="stable")
    pairs = np.concatenate([np.full(len(stopping), -1), kept])[order]
    going = np.flatnonzero(pairs >= 0)
    moves = sparse.csr_array((np.ones(len(going)), (going, pairs[going])), (len(pairs), len(keep))) @ rows.matrix
    matrix = sparse.csr_array((moves.data, nodes[moves.indices], moves.indptr), shape=(len(pairs), count))
    first = np.searchsorted(owners[order], np.arange(count + 1)).astype(np.uint32)
    rewards = np.where(pairs >= 0, rows.rewards[pairs], 0.0)
    return Rows(first, rewards, matrix, 1.0, rows.width, rows.sum_error + UNIT_ROUNDOFF), pairs


def _way_out(rows: Rows) -> tuple[Ints, Bools]:
    """Return a policy that stops wherever that is possible, and the states where it is."""
    policy = np.empty(rows.states, np.uint32)
    best_rows(rows.first, ~rows.going * 1.0, policy)
    return policy, routes(rows, ~rows.going[policy], policy)


def _loop_that_does_not_lose(rows: Rows) -> int | None:
    """Return a paying row of a loop whose mean reward is 0 or more, if there is one."""
    paying = rows.rewards > 0
    looping = end_components(rows, rows.going)[0] if paying.any() else paying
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
