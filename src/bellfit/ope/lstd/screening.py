"""Finding the features for which one of LSTD's two equations fails.

For a feature f, with f' its mean under the policy and u the visits that flow into a state, a row's part is

    Bellman: e = m f delta            balance: e = u f' - w f

Each sum is 0 for a feature of the basis, and the score of another is |sum e| / sqrt(sum e^2). Histograms of e give
that score roughly, for every step and hinge of every column at once. The best are then tested exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from scipy import linalg

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import kernel
from bellfit.base.statistics import normal_score, spaced
from bellfit.batch.adjustment import MIN_LEVEL_ROWS
from bellfit.ope.lstd.basis import Basis, Term, Terms
from bellfit.ope.lstd.blocks import Block
from bellfit.ope.lstd.columns import Category, Number
from bellfit.ope.lstd.system import Rows, Solution, System
from bellfit.ope.settings import SETTINGS

_TEST_POINTS = 5000  # that measure how much of a candidate is new
_TILE = 128  # points whose parts stay in the cache

Equation = Callable[[Block, Rows], Floats]
"""Returns (2, points): what multiplies f, and what multiplies f', in a row's part."""


def bellman(block: Block, rows: Rows) -> Floats:
    return np.array([block.weight * rows.residuals, np.zeros_like(rows.v)])


def balance(block: Block, rows: Rows) -> Floats:
    return np.array([-rows.weights, rows.inflow])


_EQUATIONS = (bellman, balance)


@kernel
def _add_histograms(
    parents: Floats, multipliers: Floats, bins: Ints, columns: Ints, offsets: Ints, out: Floats
) -> None:
    """Add up the parts and their squares into out (all columns' bins, equations * 2 * parents).

    `parents` is (2, parents, points), and `multipliers` (equations, 2, points).
    """
    _, count, size = parents.shape
    tile = np.empty((_TILE, out.shape[1]), out.dtype)
    for begin in range(0, size, _TILE):
        points = min(_TILE, size - begin)
        for equation in range(len(multipliers)):
            for parent in range(count):
                for point in range(points):
                    part = parents[0, parent, begin + point] * multipliers[equation, 0, begin + point]
                    part += parents[1, parent, begin + point] * multipliers[equation, 1, begin + point]
                    tile[point, 2 * equation * count + parent] = part
                    tile[point, (2 * equation + 1) * count + parent] = part * part
        for place in range(len(columns)):
            for point in range(points):
                target = out[offsets[place] + bins[columns[place], begin + point]]
                source = tile[point]
                for index in range(len(source)):
                    target[index] += source[index]


_STEP, _HINGE, _BEND = range(3)  # A bend is a hinge, scored as if its line were in the basis.


@kernel
def _scan(histograms: Floats, centres: Floats, scores: Floats, knots: Ints) -> None:
    """Write the best squared score (shapes, parents) of one column, and its knot: k facing up, or ~k facing down.

    A shape is centred on its parent first, since the parent is in the basis.
    """
    size = len(centres)
    parents = histograms.shape[1] // 2
    for parent in range(parents):
        total = along = mass = middle = spread = 0.0
        for index in range(size):
            total += histograms[index, parent]
            along += histograms[index, parent] * centres[index]
            mass += histograms[index, parents + parent]
            middle += histograms[index, parents + parent] * centres[index]
            spread += histograms[index, parents + parent] * centres[index] ** 2
        if mass <= 0:
            continue
        middle /= mass
        spread = max(spread - mass * middle**2, 1e-9 * spread, 1e-300)
        along -= middle * total
        for facing in (1, -1):
            step = step_mass = hinge = hinge_mass = hinge_squares = 0.0
            for count in range(size - 1):
                outer = size - 1 - count if facing > 0 else count
                knot = outer - facing
                gap = abs(centres[outer] - centres[knot])
                step += histograms[outer, parent]
                step_mass += histograms[outer, parents + parent]
                hinge += gap * step
                hinge_squares += gap * (2 * hinge_mass + gap * step_mass)
                hinge_mass += gap * step_mass
                if step_mass <= 0:
                    continue
                code = knot if facing > 0 else ~knot
                centred = hinge - hinge_mass * total / mass
                variance = hinge_squares - hinge_mass**2 / mass
                score = centred**2 / max(variance, 1e-3 * hinge_squares)
                if score > scores[_HINGE, parent]:
                    scores[_HINGE, parent] = score
                    knots[_HINGE, parent] = code
                if 2 * step_mass > 1.000001 * mass:  # Of the two sides, take the smaller.
                    continue
                score = (step - step_mass * total / mass) ** 2 / (step_mass * (1 - step_mass / mass))
                if score > scores[_STEP, parent]:
                    scores[_STEP, parent] = score
                    knots[_STEP, parent] = code
                shared = facing * hinge_squares + (centres[knot] - middle) * hinge_mass
                score = (centred - shared * along / spread) ** 2
                score /= max(variance - shared**2 / spread, 1e-3 * hinge_squares)
                if score > scores[_BEND, parent]:
                    scores[_BEND, parent] = score
                    knots[_BEND, parent] = code


def _shape(column: Number, kind: int, code: int) -> Floats:
    distance = column.centres - column.centres[code] if code >= 0 else column.centres[~code] - column.centres
    return 1.0 * (distance > 0) if kind == _STEP else np.maximum(distance, 0)


@dataclass(frozen=True, eq=False)
class Candidate:
    term: Term
    total: float  # sum e, over all rows
    squares: float  # sum e^2


@dataclass(frozen=True, eq=False)
class Histograms:
    """One equation's sums over all rows, for each parent and each bin of some columns."""

    basis: Basis
    parents: Sequence[Term]
    by_column: dict[int, Floats]  # (bins, 2 * parents): sum e, and then sum e^2

    def candidate(self, parent: int, column: int, values: Floats) -> Candidate:
        table = self.by_column[column]
        term = self.parents[parent].times(column, values)
        return Candidate(
            term, float(values @ table[:, parent]), float(values**2 @ table[:, len(self.parents) + parent])
        )

    def parent_itself(self, parent: int) -> Candidate:
        totals = next(iter(self.by_column.values())).sum(axis=0)
        return Candidate(self.parents[parent], totals[parent], totals[len(self.parents) + parent])

    def shortlist(self, columns: Sequence[int], parents: int | None = None) -> list[Candidate]:
        """Return the steps and hinges of number columns that score best, on the first so many parents or on all."""
        numbers = {index: one for index in columns if isinstance(one := self.basis.columns[index], Number)}
        scores = np.zeros((len(numbers), 3, len(self.parents)))
        knots = np.zeros(scores.shape, np.int64)
        for place, (index, column) in enumerate(numbers.items()):
            _scan(self.by_column[index], column.centres, scores[place], knots[place])
        scores = scores[:, :, :parents]
        best = np.argsort(-scores, axis=None, kind="stable")[: min(SETTINGS.shortlist, np.count_nonzero(scores))]
        indices = list(numbers)
        return [
            self.candidate(parent, indices[place], _shape(numbers[indices[place]], kind, knots[place, kind, parent]))
            for place, kind, parent in zip(*np.unravel_index(best, scores.shape), strict=True)
        ]

    def categories(self) -> list[tuple[Term, int]]:
        """Return each category whose levels' chi-square passes the test, with the parents for which it is largest."""
        found = []
        for index, table in self.by_column.items():
            if isinstance(self.basis.columns[index], Category):
                totals, squares = np.split(table, 2, axis=1)
                chi_square = np.divide(totals**2, squares, out=np.zeros_like(totals), where=squares > 0).sum(axis=0)
                scores = normal_score(chi_square, np.count_nonzero(squares, axis=0) - 1.0)
                is_small = len(table) <= SETTINGS.few_levels + 1
                best = np.argsort(-scores, kind="stable")[: SETTINGS.category_parents if is_small else 1]
                found += [(self.parents[parent], index) for parent in best if scores[parent] > SETTINGS.entry_score]
        return found


def _block_histograms(
    solution: Solution,
    scales: Floats,
    parents: Terms,
    columns: Ints,
    offsets: Ints,
    block: Block,
) -> Floats:
    rows = solution.at(block)
    multipliers = np.array([equation(block, rows) / scale for equation, scale in zip(_EQUATIONS, scales, strict=True)])
    features = parents(block.bins, block.taken, block.mean)
    out = np.zeros((offsets[-1], 2 * len(_EQUATIONS) * features.shape[1]), np.float32)
    _add_histograms(features, multipliers, block.bins, columns, offsets, out)
    return out


class Screen:
    """The tests of one solved system. Each equation's parts are scaled to about 1, so single precision holds them."""

    def __init__(self, system: System) -> None:
        self._system = system
        block = system.blocks.first
        multipliers = np.array([equation(block, system.first_rows) for equation in _EQUATIONS])
        self._scales = np.array([np.abs(own).max() or 1.0 for own in multipliers])
        # The ridge leaves each equation slightly unmet for the basis's own features.
        slack = system.penalty * np.array([system.solution.theta, system.solution.beta])
        self._slack = slack / self._scales[:, None]
        points = spaced(np.arange(len(block.points)), _TEST_POINTS)
        self._multipliers = (multipliers[:, :, points] / self._scales[:, None, None]).astype(np.float32)
        self._root_weight = np.sqrt(block.weight[points]).astype(np.float32)
        self._inputs: list[Any] = [np.take(array, points, axis=1) for array in (block.bins, block.taken, block.mean)]
        self._test_share = np.count_nonzero(self._root_weight) / system.moments.rows

    def histograms(self, parents: Sequence[Term], columns: Sequence[int]) -> list[Histograms]:
        system = self._system
        offsets = np.cumsum([0, *(system.basis.columns[index].size for index in columns)])
        layout = (Terms(parents), np.array(columns, np.int64), offsets)
        job = partial(_block_histograms, system.solution, self._scales, *layout)
        return [
            Histograms(system.basis, parents, dict(zip(columns, np.split(own, offsets[1:-1]), strict=True)))
            for own in map(
                np.ascontiguousarray, np.split(system.blocks.total(job).astype(float), len(_EQUATIONS), axis=1)
            )
        ]

    @cached_property
    def _projection(self) -> tuple[Floats, Floats, Floats]:
        """Return the basis at the test points, its weighted values, and the Cholesky factor of their Gram matrix."""
        features = self._system.basis.single_terms(*self._inputs)
        weighted = features[0] * self._root_weight
        gram = weighted @ weighted.T
        gram[np.diag_indices_from(gram)] = gram.diagonal() * (1 + 1e-6) + 1e-30
        return features.astype(np.float32), weighted.astype(np.float32), linalg.cholesky(gram, check_finite=False)

    def selected(
        self, equation: Equation, candidates: Sequence[Candidate], of_history: Sequence[Candidate] = ()
    ) -> tuple[list[Term], list[Term]]:
        """Test each candidate's part outside the basis, and select forwards, each given those before it.

        Also return the best feature of the past, if it passes a stricter test given all of those.
        """
        is_history = np.arange(len(candidates) + len(of_history)) >= len(candidates)
        if not (candidates := [*candidates, *of_history]):
            return [], []
        basis, weighted_basis, factor = self._projection
        features = Terms([one.term for one in candidates])(*self._inputs).astype(np.float32)
        weighted = features[0] * self._root_weight
        size = np.einsum("cp,cp->c", weighted, weighted, dtype=float)
        effective_rows = size**2 / np.maximum(np.einsum("cp,cp->c", weighted**2, weighted**2, dtype=float), 1e-300)
        min_rows = max(SETTINGS.min_feature_rows * self._test_share, MIN_LEVEL_ROWS)

        shared = linalg.cho_solve((factor, False), weighted_basis @ weighted.T, check_finite=False)
        remainder = features - shared.T.astype(np.float32) @ basis
        novelty = np.sum((remainder[0] * self._root_weight) ** 2, axis=1) / np.maximum(size, 1e-300)
        multipliers = self._multipliers[_EQUATIONS.index(equation)]
        raw_parts, parts = (own[0] * multipliers[0] + own[1] * multipliers[1] for own in (features, remainder))

        # The test points give the share of the variance that is left, and all rows give its size.
        raw_squares = np.einsum("cp,cp->c", raw_parts, raw_parts, dtype=float)
        is_usable = (effective_rows > min_rows) & (novelty > SETTINGS.min_novelty) & (raw_squares > 0)
        scale = np.sqrt([one.squares for one in candidates] / np.maximum(raw_squares, 1e-300)) * is_usable
        in_basis = self._slack[_EQUATIONS.index(equation), : len(shared)] @ shared
        totals = (np.array([one.total for one in candidates]) - in_basis) * is_usable
        selection = ForwardSelection(totals, scale[:, None] * (parts @ parts.T) * scale)
        picks = list(selection.picks(~is_history, SETTINGS.entry_score))
        past = islice(selection.picks(is_history, SETTINGS.history_score), 1)
        return [candidates[pick].term for pick in picks], [candidates[pick].term for pick in past]


class ForwardSelection:
    """Greedy picks among totals with a known covariance, each given those before it."""

    def __init__(self, totals: Floats, covariance: Floats) -> None:
        self._totals = totals
        self._covariance = covariance
        self._floor = 1e-2 * covariance.diagonal() + 1e-30  # What nearly repeats a pick is no new evidence.

    def picks(self, among: Bools, score: float) -> Iterator[int]:
        """Go on while the best total is more than `score` standard errors from 0."""
        while True:
            scores = among * np.abs(self._totals) / np.sqrt(np.maximum(self._covariance.diagonal(), self._floor))
            best = int(scores.argmax())
            if not (scores[best] > score and self._covariance[best, best] > 0):
                return
            slopes = self._covariance[best] / self._covariance[best, best]
            self._totals = self._totals - slopes * self._totals[best]
            self._covariance = self._covariance - np.outer(slopes, self._covariance[best])
            yield best
