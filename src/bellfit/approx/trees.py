"""Kernels for extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) whose splits all actions share.

A tree is three arrays over its nodes. A row goes to `left[node]` if its `column[node]` is at most `threshold[node]`,
and otherwise to the node after that. A leaf has `left` 0. Children come after their parents.
"""

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel

_ATTEMPTS = 6  # Random cuts can all miss, as beside an outlier; a large node draws again.


@kernel
def grow(
    x: Floats,
    action: Ints,
    count: Floats,
    targets: Floats,
    actions: int,
    min_leaf: float,
    min_rows: float,
    seed: int,
    column: Ints,
    threshold: Floats,
    left: Ints,
    leaf: Ints,
    importance: Floats,
) -> int:
    """Grow a tree into `column`, `threshold` and `left`, note each cell's `leaf`, and return the number of nodes.

    A node draws one cut a column, and takes the one that most lowers the squared error, summed over the actions.
    Some action must keep `min_leaf` rows on both sides, and each side `min_rows` in all. `importance` collects, for
    each column, the gain beyond what noise would give.
    """
    np.random.seed(seed)  # noqa: NPY002 (inside a kernel this is the thread's own generator)
    cells, columns = x.shape
    order, spare = np.arange(cells).astype(np.uint32), np.empty(cells, np.uint32)
    first, last = np.empty(len(left), np.int64), np.empty(len(left), np.int64)
    low, high, cut = np.empty(columns, np.float32), np.empty(columns, np.float32), np.empty(columns, np.float32)
    left_rows, left_sum = np.empty((actions, columns)), np.empty((actions, columns))
    rows, total = np.empty(actions), np.empty(actions)
    pending = np.empty(len(left), np.int64)
    first[0], last[0], pending[0], waiting, nodes = 0, cells, 0, 1, 1
    while waiting:
        waiting -= 1
        node = pending[waiting]
        start, stop = first[node], last[node]
        for j in range(columns):
            low[j], high[j] = np.inf, -np.inf
        for a in range(actions):
            rows[a], total[a] = 0.0, 0.0
        base, squares = targets[order[start]], 0.0
        for place in range(start, stop):
            i = order[place]
            rows[action[i]] += count[i]
            total[action[i]] += count[i] * (targets[i] - base)
            squares += count[i] * (targets[i] - base) ** 2
            for j in range(columns):
                low[j], high[j] = min(low[j], x[i, j]), max(high[j], x[i, j])
        all_rows, most_rows, present, explained = 0.0, 0.0, 0, 0.0
        for a in range(actions):
            if rows[a] > 0:
                all_rows, most_rows, present = all_rows + rows[a], max(most_rows, rows[a]), present + 1
                explained += total[a] ** 2 / rows[a]

        best, best_gain = -1, -1.0
        room = min(most_rows / min_leaf, all_rows / min_rows) if nodes + 2 <= len(left) and stop - start > 1 else 0.0
        for _ in range(0 if room < 2 else 1 if room < 4 else _ATTEMPTS):
            for j in range(columns):
                cut[j] = low[j] + np.random.random() * (high[j] - low[j])  # noqa: NPY002
                for a in range(actions):
                    left_rows[a, j], left_sum[a, j] = 0.0, 0.0
            for place in range(start, stop):
                i = order[place]
                taken, weight, amount = action[i], count[i], count[i] * (targets[i] - base)
                for j in range(columns):
                    goes_left = np.float64(x[i, j] <= cut[j])
                    left_rows[taken, j] += goes_left * weight
                    left_sum[taken, j] += goes_left * amount
            offset = int(np.random.random() * columns)  # noqa: NPY002 (so that ties fall on a random column)
            for turn in range(columns):
                j = (turn + offset) % columns
                gain, sent, valid = 0.0, 0.0, False
                for a in range(actions):
                    here, there = left_rows[a, j], rows[a] - left_rows[a, j]
                    sent += here
                    if here > 0 and there > 0:
                        difference = left_sum[a, j] / here - (total[a] - left_sum[a, j]) / there
                        gain += difference**2 * here * there / rows[a]
                        valid = valid or min(here, there) >= min_leaf
                if valid and min(sent, all_rows - sent) >= min_rows and gain > best_gain:
                    best, best_gain = j, gain
            if best >= 0:
                break

        if best < 0:
            column[node], threshold[node], left[node] = 0, 0.0, 0
            for place in range(start, stop):
                leaf[order[place]] = node
            continue
        # Noise gains a chi-square with one degree of freedom an action; this is far in its tail.
        noise = (squares - explained) / all_rows * (present + 4 * np.sqrt(2 * present) + 6 + 2 * np.log(columns))
        importance[best] += max(0.0, best_gain - noise)
        middle, spilled = start, 0
        for place in range(start, stop):
            i = order[place]
            stays = x[i, best] <= cut[best]
            order[middle], spare[spilled] = i, i
            middle, spilled = middle + stays, spilled + 1 - stays
        for place in range(spilled):
            order[middle + place] = spare[place]
        column[node], threshold[node], left[node] = best, cut[best], nodes
        first[nodes], last[nodes], first[nodes + 1], last[nodes + 1] = start, middle, middle, stop
        pending[waiting], pending[waiting + 1] = nodes + 1, nodes
        waiting, nodes = waiting + 2, nodes + 2
    return nodes


@kernel
def route(x: Floats, column: Ints, threshold: Floats, left: Ints, leaf: Ints) -> None:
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
