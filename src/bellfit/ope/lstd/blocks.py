"""A log's rows in blocks that fit a cache, each a sample of the episodes. Everything is a sum over blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.cluster import Kept, Workers
from bellfit.base.kernels import in_threads
from bellfit.logs.dataset import InMemory
from bellfit.ope.lstd.actions import ActionFactors
from bellfit.ope.lstd.columns import Inputs
from bellfit.ope.problem import PolicyLog

BLOCK_ROWS = 12_500
_RUN = 1000  # rows of a long episode that stay together


@dataclass(frozen=True, eq=False)
class Block:
    """Each array has an entry a point, along its last axis. A point that no transition of the block leaves weighs 0."""

    points: Ints  # of the part
    transition: Ints  # of the part, or -1
    bins: Ints  # (columns, points)
    taken: Floats  # (action factors, points)
    mean: Floats
    reward: Floats
    discount: Floats  # 0 at a termination
    following: Ints  # the next point, within the block
    start: Floats  # how many starts it stands for
    row_weight: Floats  # the log's own, which may depend on the row's outcome; 1 where no row leaves
    base_weight: Floats
    weight: Floats


def blocks_of(inputs: Inputs, factors: ActionFactors, gamma: float, part: PolicyLog) -> tuple[Block, ...]:
    log = part.log
    count = -(-log.transitions // BLOCK_ROWS)
    block_of_row = (log.episode + log.step // _RUN) % count
    block_of_start = log.point_episode % count
    block_of_start[log.point] = block_of_row
    discounts = log.discounts(gamma)
    bins = inputs.bins(part.source)
    weight = np.ones(log.transitions) if log.weight is None else log.weight
    weight = weight if log.propensity is None else weight / log.propensity
    weight = weight / weight.mean()

    def block(number: int) -> Block:
        rows = np.flatnonzero(block_of_row == number)
        starts = np.flatnonzero((block_of_start == number) & (log.start_counts > 0))
        passing = ~log.terminated[rows]
        is_inside = np.zeros(len(log.states), bool)
        is_inside[np.concatenate([log.point[rows], log.next_point[rows][passing], starts])] = True
        points = np.flatnonzero(is_inside)
        place = np.cumsum(is_inside) - 1

        def at_points(values: Any, elsewhere: float = 0.0) -> Any:
            spread = np.full(len(points), elsewhere)
            spread[place[log.point[rows]]] = values
            return spread

        taken, mean = factors.at(log.taken[points], part.probabilities[points])
        return Block(
            points=points,
            transition=at_points(rows, -1),
            bins=np.take(bins, points, axis=1),
            taken=np.ascontiguousarray(taken),
            mean=np.ascontiguousarray(mean),
            reward=at_points(log.reward[rows]),
            discount=at_points(discounts[rows]),
            following=at_points(place[log.next_point[rows]] * passing, 0),
            start=sums(place[starts], log.start_counts[starts], len(points)),
            row_weight=at_points(1.0 if log.weight is None else log.weight[rows], 1.0),
            base_weight=at_points(weight[rows]),
            weight=at_points(weight[rows]),
        )

    return tuple(one for one in map(block, range(count)) if len(one.points))


@dataclass(frozen=True, eq=False)
class Blocks:
    store: Workers
    parts: list[Kept]  # each a tuple of blocks
    first: Block  # in this process

    def total(self, job: Callable[[Block], Any]) -> Any:
        """Add up a job's outcomes, in an order that does not depend on where it ran."""
        return reduce(add, self.store.map(partial(_total, job), self.parts))

    def transformed(self, change: Callable[[Block], Block]) -> "Blocks":
        return Blocks(self.store, self.store.keep(partial(_each, change), self.parts), change(self.first))

    def samples(self, growth: int) -> list["Blocks"]:
        """Return the first block, and then ever more of the parts, up to all."""
        counts = sorted({min(growth**power, len(self.parts)) for power in range(12)})
        samples = [replace(self, parts=self.parts[:count]) for count in counts]
        if samples[0].total(lambda block: 1) == 1:
            return samples
        return [Blocks(InMemory(), [(self.first,)], self.first), *samples]


def _each(job: Callable[[Block], Any], blocks: tuple[Block, ...]) -> tuple[Any, ...]:
    return tuple(in_threads(job, blocks))


def _total(job: Callable[[Block], Any], blocks: tuple[Block, ...]) -> Any:
    return reduce(add, _each(job, blocks))
