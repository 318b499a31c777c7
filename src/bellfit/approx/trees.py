"""Kernels for extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) whose splits all actions share.

A tree is three arrays over its nodes. A row goes to `left[node]` if its `column[node]` is at most `threshold[node]`,
and otherwise to the node after that. A leaf has `left` 0. Children come after their parents.
"""

# Numba unifies numeric types that mypy keeps apart.
# mypy: disable-error-code="assignment, call-overload, arg-type"

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel

_ATTEMPTS = 6  # Random cuts can all miss, as beside an outlier; a large node draws again.


@kernel
def grow(
    x: Ints,
    action: Ints,
    count: Floats,
    targets: Floats,
    min_leaf: float,
    min_rows: float,
    rng: np.random.Generator,
    column: Ints,
    threshold: Ints,
    left: Ints,
    leaf: Ints,
    importance: Floats,
) -> int:
    """Grow a tree into `column`, `threshold` and `left`, note each cell's `leaf`, and return the number of nodes.

    `x` is (columns, cells), and the cells are sorted by action. A node draws one cut a column, and takes the one that
    most lowers the squared error, summed over the actions. Some action must keep `min_leaf` rows on both sides, and
    each side `min_rows` in all. `importance` collects, for each column, the gain beyond what noise would give.
    """
    columns, cells = x.shape
    order, spare = np.arange(cells).astype(np.uint32), np.empty(cells, np.uint32)
    values, weight, amount = np.empty(cells, np.int32), np.empty(cells, np.float32), np.empty(cells, np.float32)
    first, last, pending = np.empty(len(left), np.int64), np.empty(len(left), np.int64), np.empty(len(left), np.int64)
    # Splitting keeps the order, so in every node each action's cells form one run.
    run_start, rows, total = np.empty(action[-1] + 2, np.int64), np.empty(action[-1] + 1), np.empty(action[-1] + 1)
    first[0], last[0], pending[0], waiting, nodes = 0, cells, 0, 1, 1
    while waiting:
        waiting -= 1
        node = pending[waiting]
        start, stop = first[node], last[node]
        base, squares, explained, all_rows, most_rows = targets[order[start]], 0.0, 0.0, 0.0, 0.0
        runs, place = 0, np.uint64(start)
        while place < stop:
            run_start[runs], taken, run_rows, run_total = place, action[order[place]], 0.0, 0.0
            while place < stop and action[order[place]] == taken:
                own, surplus = count[order[place]], targets[order[place]] - base
                weight[place], amount[place] = own, own * surplus
                run_rows, run_total, squares = run_rows + own, run_total + own * surplus, squares + own * surplus**2
                place += np.uint64(1)
            rows[runs], total[runs], runs = run_rows, run_total, runs + 1
            all_rows, most_rows, explained = (
                all_rows + run_rows,
                max(most_rows, run_rows),
                explained + run_total**2 / run_rows,
            )
        run_start[runs] = stop

        best, best_cut, best_gain = -1, 0, -1.0
        room = min(most_rows / min_leaf, all_rows / min_rows) if nodes + 2 <= len(left) and stop - start > 1 else 0.0
        for _ in range(0 if room < 2 else 1 if room < 4 else _ATTEMPTS):
            j = int(rng.random() * columns)  # so that ties fall on a random column
            for _ in range(columns):
                j = j + 1 if j + 1 < columns else 0
                # Copy the node's cells side by side, so that the sums below vectorise.
                low = high = x[j, order[start]]
                for place in range(np.uint64(start), np.uint64(stop)):
                    values[place] = value = x[j, order[place]]
                    low, high = min(low, value), max(high, value)
                cut = np.int32(low + int(rng.random() * (high - low)))
                gain, sent, valid = 0.0, 0.0, False
                for run in range(runs if high > low else 0):
                    here, below = np.float32(0), np.float32(0)
                    for place in range(np.uint64(run_start[run]), np.uint64(run_start[run + 1])):
                        passes = np.float32(values[place] <= cut)
                        here, below = here + passes * weight[place], below + passes * amount[place]
                    there, sent = rows[run] - here, sent + here
                    if min(here, there) > 0.5:
                        gain += (below * rows[run] - total[run] * here) ** 2 / (rows[run] * here * there)
                        valid |= min(here, there) >= min_leaf
                if valid and min(sent, all_rows - sent) >= min_rows and gain > best_gain:
                    best, best_cut, best_gain = j, cut, gain
            if best >= 0:
                break

        if best < 0:
            column[node], threshold[node], left[node] = 0, 0, 0
            for place in range(np.uint64(start), np.uint64(stop)):
                leaf[order[place]] = node
            continue
        # Noise gains a chi-square with one degree of freedom an action; this is far in its tail.
        spread = (squares - explained - best_gain) / max(1, stop - start - 2 * runs)
        noise = max(spread, 0.0) * (runs + 4 * np.sqrt(2 * runs) + 6 + 2 * np.log(columns))
        importance[best] += max(0.0, best_gain - noise)
        middle, spilled = np.uint64(start), np.uint64(0)
        for place in range(np.uint64(start), np.uint64(stop)):
            order[middle] = spare[spilled] = i = order[place]
            passes_cut = x[best, i] <= best_cut
            middle, spilled = middle + np.uint64(passes_cut), spilled + np.uint64(not passes_cut)
        for place in range(spilled):
            order[middle + place] = spare[place]
        column[node], threshold[node], left[node] = best, best_cut, nodes
        first[nodes], last[nodes], first[nodes + 1], last[nodes + 1] = start, middle, middle, stop
        pending[waiting], pending[waiting + 1] = nodes + 1, nodes
        waiting, nodes = waiting + 2, nodes + 2
    return nodes


@kernel
def route(x: Ints, column: Ints, threshold: Ints, left: Ints, leaf: Ints) -> None:
    """Find each row's leaf. Rows descend in small packs, so that the processor overlaps their memory reads."""
    for start in range(0, len(x), 16):
        stop = min(start + 16, len(x))
        for i in range(start, stop):
            leaf[i] = 0
        moving = True
        while moving:
            moving = False
            for i in range(start, stop):
                node = np.uint32(leaf[i])
                child = left[node]
                inner = child > 0
                step = child + (x[i, np.uint32(column[node])] > threshold[node])
                leaf[i] = step * inner + node * (1 - inner)
                moving |= inner


@kernel
def add_up(leaf: Ints, state: Ints, action: Ints, amounts: Floats, left: Ints, sums: Floats) -> None:
    """Fill `sums` (nodes, actions) with the cells' amounts below each node."""
    nodes, actions = sums.shape
    for node in range(nodes):
        for a in range(actions):
            sums[node, a] = 0.0
    for i in range(len(state)):
        sums[np.uint32(leaf[np.uint64(state[i])]), np.uint64(action[i])] += amounts[i]
    for node in range(nodes - 1, -1, -1):
        if left[node]:
            for a in range(actions):
                sums[node, a] = sums[left[node], a] + sums[left[node] + 1, a]


@kernel
def to_means(left: Ints, counts: Floats, min_leaf: float, caution: float, sums: Floats) -> None:
    """Turn sums into means, in place.

    An action with fewer than `min_leaf` rows in a node makes up the rest with its parent's mean. A leaf then shrinks
    each action towards its mean over all actions. Every step averages, so the backup stays a contraction.
    """
    nodes, actions = sums.shape
    pooled = np.empty(nodes)
    for node in range(nodes):
        total, rows = 0.0, 0.0
        for a in range(actions):
            total, rows = total + sums[node, a], rows + counts[node, a]
        pooled[node] = total / rows
    for a in range(actions):
        sums[0, a] = sums[0, a] / counts[0, a] if counts[0, a] else pooled[0]
    for node in range(nodes):
        if left[node]:
            for child in range(left[node], left[node] + 2):
                for a in range(actions):
                    lacking = max(0.0, min_leaf - counts[child, a])
                    sums[child, a] = (sums[child, a] + lacking * sums[node, a]) / (counts[child, a] + lacking)
        elif caution:
            for a in range(actions):
                kept = counts[node, a] / (counts[node, a] + caution)
                sums[node, a] = pooled[node] + kept * (sums[node, a] - pooled[node])


@kernel
def add_leaf_values(leaf: Ints, values: Floats, q: Floats) -> None:
    """Add one tree's values (nodes, actions) to q (rows, actions)."""
    for i in range(len(leaf)):
        node = np.uint32(leaf[i])
        for a in range(q.shape[1]):
            q[i, a] += values[node, a]
