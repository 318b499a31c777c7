"""Weighted LSTD (Bradtke and Barto, 1996) and its dual.

With phi the features at the logged action, phi' their mean under the policy at the next state, and m a row's weight:

    A = sum m phi (phi - gamma phi')'      theta = inv(A) sum m phi r      delta = r - (phi - gamma phi')' theta
    b = mean phi at the starts, under the policy      w = m phi' inv(A') b

The estimate is b' theta + sum w delta. The sum is 0 but for a slight ridge in A, whose bias it undoes to first order.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from bellfit.base.arrays import Floats, sums
from bellfit.base.kernels import in_threads
from bellfit.ope.estimate import Nuisances
from bellfit.ope.lstd.basis import Basis
from bellfit.ope.lstd.blocks import Block, Blocks
from bellfit.ope.problem import PolicyLog
from bellfit.ope.settings import SETTINGS

_RIDGE = 1e-11  # of each feature's sum of squares. It settles features that repeat others, and moves nothing else.
_ROUNDING = 1e-8  # of the values' size. A smaller residual is no evidence.


@dataclass(frozen=True, eq=False)
class Moments:
    system: Floats  # A
    rewards: Floats
    starts: Floats
    squares: Floats  # sum m phi^2
    fourth_powers: Floats  # sum (m phi^2)^2, or 0 for a category's level
    start_count: float
    rows: int

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*(own + vars(other)[name] for name, own in vars(self).items()))


def _moments(basis: Basis, block: Block) -> Moments:
    design = basis.design(block)
    rows = int(np.count_nonzero(block.weight))
    system = design.weighted.cross(design.differences)
    starts, squares, fourth_powers = design.sums
    return Moments(
        system, design.weighted @ block.reward, starts, squares, fourth_powers, float(block.start.sum()), rows
    )


@dataclass(frozen=True, eq=False)
class Rows:
    """A solution at the points of one block."""

    v: Floats
    residuals: Floats
    weights: Floats
    inflow: Floats  # the policy's visits to each point, as a start or from the row before


@dataclass(frozen=True, eq=False)
class Solution:
    basis: Basis
    theta: Floats
    beta: Floats  # w = m phi' beta
    start_count: float
    value: float

    def at(self, block: Block) -> Rows:
        q, ratio, v = self.basis.combinations(block, self.theta, self.beta)
        residuals = (block.reward + block.discount * v[block.following] - q) * (block.weight > 0)
        residuals[np.abs(residuals) < _ROUNDING * np.abs(v).max()] = 0
        weights = block.weight * ratio
        inflow = block.start / self.start_count + sums(block.following, block.discount * weights, len(v))
        return Rows(v, residuals, weights, inflow)


@dataclass(frozen=True, eq=False)
class System:
    """LSTD on some blocks, solved."""

    blocks: Blocks
    basis: Basis

    @cached_property
    def moments(self) -> Moments:
        moments: Moments = self.blocks.total(partial(_moments, self.basis))
        return moments

    @cached_property
    def penalty(self) -> Floats:
        """A fraction of one typical row, for each grown feature. Two features may differ in only a few rows."""
        moments = self.moments
        return SETTINGS.prior_rows * self.basis.is_grown * moments.fourth_powers / np.maximum(moments.squares, 1e-300)

    @cached_property
    def _factored(self) -> tuple[tuple[Floats, Floats], Floats]:
        squares = self.moments.squares
        scale = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
        scaled = scale[:, None] * (self.moments.system + np.diag(self.penalty)) * scale + _RIDGE * np.eye(len(scale))
        return linalg.lu_factor(scaled, check_finite=False), scale

    @cached_property
    def solution(self) -> Solution:
        factors, scale = self._factored
        start = self.moments.starts / self.moments.start_count
        theta = scale * linalg.lu_solve(factors, scale * self.moments.rewards, check_finite=False)
        beta = scale * linalg.lu_solve(factors, scale * start, trans=1, check_finite=False)
        return Solution(
            self.basis, theta, beta, self.moments.start_count, float(start @ theta + beta @ (self.penalty * theta))
        )

    @cached_property
    def inverse(self) -> Floats:
        factors, scale = self._factored
        return np.asarray(scale[:, None] * linalg.lu_solve(factors, np.diag(scale), check_finite=False))

    @cached_property
    def first_rows(self) -> Rows:
        return self.solution.at(self.blocks.first)

    @property
    def cancellation(self) -> float:
        """sum |w| / sum w, which is 1 for true weights."""
        weights = self.first_rows.weights
        return float(np.abs(weights).sum() / weights.sum()) if weights.sum() > 0 else np.inf

    @property
    def rough_error(self) -> float:
        """The residuals' part of the standard error, from the first block."""
        rows = self.first_rows
        blocks = self.moments.rows / np.count_nonzero(self.blocks.first.weight)
        return float(np.linalg.norm(rows.weights * rows.residuals) * np.sqrt(blocks))

    def focused(self, blocks: Blocks) -> "System":
        """Give half of these blocks' weight to where the policy goes, so that the fit and its tests look there."""
        row_weight = self.blocks.first.row_weight
        visits = self.first_rows.weights / row_weight
        if not (visits > 0).any():
            return System(blocks, self.basis)
        cap = float(np.quantile(visits[visits > 0], SETTINGS.focus_quantile))
        scale = float(self.blocks.first.base_weight.sum() / (row_weight @ np.clip(visits, 0, cap)))
        return System(blocks.transformed(partial(_focused, self.solution, cap, scale)), self.basis)


def _focused(solution: Solution, cap: float, scale: float, block: Block) -> Block:
    # A cap on the whole weight would undo the correction for censoring in the rows that count most.
    visits = np.clip(solution.at(block).weights / block.row_weight, 0, cap)
    return replace(block, weight=block.base_weight + scale * block.row_weight * visits)


def nuisances(solution: Solution, inverse: Floats, part: PolicyLog, blocks: tuple[Block, ...]) -> Nuisances:
    """Gather the solution at a part's rows. A row's leverage is m (phi - gamma phi')' inv(A) phi."""
    fit = Nuisances(np.zeros(len(part.log.states)), *np.zeros((3, part.log.transitions)))

    def fill(block: Block) -> None:
        rows = solution.at(block)
        design = solution.basis.design(block)
        pulled = design.weighted.combined(inverse)
        split = len(design.weighted.dense)
        leverage = np.einsum("fp,fp->p", design.differences.dense, pulled[:split])
        leverage += (design.differences.levels * pulled[split:]).sum(axis=0)
        leaves = block.transition >= 0
        fit.v[block.points] = rows.v
        fit.residuals[block.transition[leaves]] = rows.residuals[leaves]
        fit.weights[block.transition[leaves]] = rows.weights[leaves]
        fit.leverage[block.transition[leaves]] = leverage[leaves]

    in_threads(fill, blocks)
    return fit
