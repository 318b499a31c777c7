"""TensorPlan's optimistic step for exact rows, by best-first branch and bound.

Each stored state asks that some action be consistent, so the parameters that fit are a union of affine subspaces. A
node picks an action in some states, and its key is the closed-form optimum over that subspace within the ball. Keys
only fall as states are added, so the tree is kept from one guess to the next. Nodes are expanded in batches.
"""

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.planning.check import RELATIVE_TOLERANCE
from bellfit.planning.versions import ROUNDING

_NUMBERS_AT_ONCE = 1_000_000


class Branching:
    """The open nodes, each with its path (the rows that it picked, padded with 0) and its optimum."""

    def __init__(self, start: Floats, bound: float, actions: int, tolerance: float) -> None:
        dimension = len(start)
        self.nodes = 1
        self._start, self._bound, self._tolerance = start, bound, tolerance
        # State 0 is all zeros: it is always consistent, and its first row pads the paths.
        self._rows = np.zeros((1, actions, 1 + dimension))
        self._distinct = np.zeros((1, actions), dtype=bool)
        self._sizes = np.zeros((1, dimension))
        self.restart(0.0)

    def restart(self, allowance: float) -> None:
        """Go back to the root. From now on a state that a node has not picked may miss by `allowance`."""
        self._allowance = allowance
        self._paths = np.zeros((1, len(self._start)), dtype=np.int32)
        self._thetas = self._optima(np.zeros((1, len(self._start))), self._start[None])
        self._keys = self._thetas @ self._start  # -inf once a node is closed
        self._used = 1

    @property
    def upper_bound(self) -> float:
        """No parameter that fits promises more. -inf if none fits."""
        return float(self._keys.max())

    def add_state(self, rows: Floats, psi: Floats) -> None:
        """Require one of these rows, (actions, 1 + d), to hold."""
        rows = np.unique(rows, axis=0)
        slots = np.arange(self._rows.shape[1])
        self._rows = np.concatenate([self._rows, rows[None, slots % len(rows)]])
        self._distinct = np.vstack([self._distinct, slots < len(rows)])
        self._sizes = np.vstack([self._sizes, np.abs(psi)])

    def advance(self) -> Floats | None:
        """Return the optimistic parameter if the best node fits every state. Otherwise expand the best nodes."""
        keys = self._keys[: self._used]
        most = max(1, _NUMBERS_AT_ONCE // max(len(self._start) ** 2, self._distinct.size))
        count = min(self._used, most, max(16, self._used // 16))
        batch = np.argpartition(keys, -count)[-count:]
        batch = batch[np.argsort(-keys[batch], kind="stable")]
        batch = batch[keys[batch] > -np.inf]
        worst, fits = self._worst_states(self._thetas[batch])
        if fits[0]:
            return self._thetas[batch[0]].copy()
        ahead = int(fits.argmax()) if fits.any() else len(batch)  # Nodes below one that fits can wait.
        self._keys[batch[:ahead]] = -np.inf
        self._expand(batch[:ahead], worst[:ahead])
        return None

    def _worst_states(self, thetas: Floats) -> tuple[Ints, Bools]:
        """Return each parameter's most inconsistent state, and whether even that is consistent."""
        rows = self._rows.transpose(1, 0, 2)  # (actions, states, 1 + d)
        misses = np.abs(thetas @ rows[:, :, 1:].transpose(0, 2, 1) + rows[:, None, :, 0]).min(axis=0)
        # Half of what the check allows, so that a state that failed it is always branched on.
        sizes = np.abs(thetas) @ self._sizes.T + np.abs(rows[:, :, 0]).min(axis=0)
        rounding = 1e-12 * np.outer(np.linalg.norm(thetas, axis=1), np.linalg.norm(rows[:, :, 1:], axis=2).max(axis=0))
        misses -= np.minimum(self._tolerance, RELATIVE_TOLERANCE * sizes) / 2 + rounding + self._allowance
        return misses.argmax(axis=1), misses.max(axis=1) <= 0

    def _expand(self, parents: Ints, states: Ints) -> None:
        paths = self._paths[parents]
        depths = np.count_nonzero(paths, axis=1)
        basis = self._bases(paths[:, : depths.max()])
        points = self._thetas[parents] - _free_part(basis, self._thetas[parents, None])[:, 0]
        start = _free_part(basis, np.broadcast_to(self._start, (len(parents), 1, len(self._start))))[:, 0]
        rows = self._rows[states]
        free = _free_part(basis, _free_part(basis, rows[:, :, 1:]))
        lengths = np.linalg.norm(free, axis=2)
        # The parent violates every one of these rows, so a row that depends on its own contradicts them.
        independent = lengths > ROUNDING * np.linalg.norm(rows[:, :, 1:], axis=2)
        parent, action = (independent & self._distinct[states] & (depths < len(self._start))[:, None]).nonzero()
        self.nodes += len(parent)
        rows, lengths, points, start = rows[parent, action], lengths[parent, action], points[parent], start[parent]
        units = free[parent, action] / lengths[:, None]
        points -= units * ((rows[:, 0] + np.vecdot(rows[:, 1:], points)) / lengths)[:, None]
        start -= units * np.vecdot(units, start)[:, None]
        paths = paths[parent]
        paths[np.arange(len(paths)), depths[parent]] = states[parent] * self._rows.shape[1] + action
        thetas = self._optima(points, start)
        kept = np.vecdot(points, points) <= self._bound**2 * (1 + 1e-9)
        pinned = (kept & (paths[:, -1] > 0)).nonzero()[0]
        kept[pinned] = self._worst_states(thetas[pinned])[1]
        self._push(paths[kept], thetas[kept])

    def _bases(self, paths: Ints) -> Floats:
        """Return an orthonormal basis of each path's rows, (nodes, depth, d). Memory is dearer than doing it again."""
        basis = self._rows.reshape(-1, self._rows.shape[2])[paths, 1:]
        for level in range(paths.shape[1]):
            earlier = basis[:, :level]
            free = _free_part(earlier, _free_part(earlier, basis[:, level, None]))[:, 0]
            basis[:, level] = free / np.maximum(np.sqrt(np.vecdot(free, free)), 1e-300)[:, None]
        return basis

    def _optima(self, points: Floats, free_starts: Floats) -> Floats:
        lengths = np.linalg.norm(free_starts, axis=1)
        room = np.sqrt(np.maximum(self._bound**2 - np.vecdot(points, points), 0))
        is_free = lengths > ROUNDING * np.linalg.norm(self._start)
        return points + free_starts * np.divide(room, lengths, out=np.zeros_like(room), where=is_free)[:, None]

    def _push(self, paths: Ints, thetas: Floats) -> None:
        if self._used + len(paths) > len(self._keys):
            kept = np.flatnonzero(self._keys > -np.inf)
            self._used, spare = len(kept), len(kept) // 2 + 4 * len(paths)
            self._paths = np.pad(self._paths[kept], ((0, spare), (0, 0)))
            self._thetas = np.pad(self._thetas[kept], ((0, spare), (0, 0)))
            self._keys = np.pad(self._keys[kept], (0, spare), constant_values=-np.inf)
        new = slice(self._used, self._used + len(paths))
        self._paths[new], self._thetas[new], self._keys[new] = paths, thetas, thetas @ self._start
        self._used += len(paths)


def _free_part(basis: Floats, vectors: Floats) -> Floats:
    """Remove from vectors, (nodes, any, d), their parts along each node's basis, (nodes, depth, d)."""
    return vectors - (vectors @ basis.transpose(0, 2, 1)) @ basis
