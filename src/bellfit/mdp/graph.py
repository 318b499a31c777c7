"""What depends only on which moves are possible: routes to a set of states, and the loops that a policy can stay in."""

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import kernel
from bellfit.mdp.rows import Rows, raw
from bellfit.mdp.sweeps import best_rows


def _incoming(rows: Rows) -> tuple[Ints, Ints, Floats]:
    """Return the transposed transitions: the rows that lead to each state."""
    return raw(sparse.csc_array(rows.matrix))


def routes(rows: Rows, goals: Bools, policy: Ints) -> Bools:
    """Search backwards from the goals, and point `policy` along the routes found.

    Each state that can reach a goal, and is none, gets its row with the best chance of coming closer. Return which
    states can reach a goal.
    """
    order = np.empty(rows.states, np.uint32)
    distances, probabilities = np.where(goals, 0, -1), np.zeros(len(rows.rewards))
    order[: np.count_nonzero(goals)] = np.flatnonzero(goals)
    _search(*_incoming(rows), rows.owner, rows.rewards, int(goals.sum()), order, distances, probabilities)
    closer = np.empty_like(policy)
    best_rows(rows.first, probabilities, closer)
    np.copyto(policy, closer, where=distances > 0)
    return distances >= 0


@kernel
def _search(
    indptr: Ints,
    sources: Ints,
    data: Floats,
    owner: Ints,
    rewards: Floats,
    found: int,
    order: Ints,
    distances: Ints,
    probabilities: Floats,
) -> None:
    done = 0
    while done < found:
        state = order[done]
        done += 1
        for entry in range(np.uint64(indptr[state]), np.uint64(indptr[state + 1])):
            row = sources[entry]
            source = owner[row]
            if data[entry] > 0 and rewards[row] > -np.inf:
                if distances[source] < 0:
                    distances[source], order[found] = distances[state] + 1, source
                    found += 1
                if distances[source] > distances[state]:
                    probabilities[row] += data[entry]


def end_components(rows: Rows, usable: Bools) -> tuple[Bools, Ints]:
    """Find the largest sets of states in which a policy can stay for ever, using only the usable rows.

    Return the rows that stay inside such a set, and a label for each state that is shared within a set only.
    """
    from scipy.sparse.csgraph import connected_components

    inside, incoming = usable.copy(), _incoming(rows)
    moves = sparse.coo_array(rows.matrix)
    row, target = moves.row[moves.data > 0], moves.col[moves.data > 0]
    while True:
        left = np.bincount(rows.owner[inside], minlength=rows.states)
        dead = np.zeros(rows.states, np.int64)
        dead[: np.count_nonzero(left == 0)] = np.flatnonzero(left == 0)
        _prune(*incoming, rows.owner, inside, left, dead, int((left == 0).sum()))
        row, target = row[inside[row]], target[inside[row]]
        graph = sparse.csr_array((np.ones(len(row), bool), (rows.owner[row], target)), shape=(rows.states,) * 2)
        _, labels = connected_components(graph, connection="strong")
        leaving = row[labels[rows.owner[row]] != labels[target]]
        if not len(leaving):
            return inside, labels
        inside[leaving] = False


@kernel
def _prune(
    indptr: Ints, sources: Ints, data: Floats, owner: Ints, inside: Bools, left: Ints, dead: Ints, found: int
) -> None:
    """Drop the rows that can lead to a state with no row left, until there are no more."""
    done = 0
    while done < found:
        state = dead[done]
        done += 1
        for entry in range(indptr[state], indptr[state + 1]):
            row = sources[entry]
            if inside[row] and data[entry] > 0:
                inside[row] = False
                left[owner[row]] -= 1
                if left[owner[row]] == 0:
                    dead[found] = owner[row]
                    found += 1
