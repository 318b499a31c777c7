"""Whether a policy drives a column out of the log's range, through places where the log is too thin to follow it.

A chain of logged rows has only logged states to go to, and so turns back there. A rollout carries its own state.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.draws import draw
from bellfit.logs.log import Log
from bellfit.ope.gaps import Gaps, renormalised
from bellfit.ope.ranges import RangeViolation
from bellfit.ope.rollout.dynamics import NeighbourDynamics, nearest_points
from bellfit.ope.settings import SETTINGS
from bellfit.policies.targets import LearnedTarget, TargetPolicy


@dataclass(frozen=True, eq=False)
class Escapes:
    log: Log
    dynamics: NeighbourDynamics
    nearest: Callable[[Floats], Ints]
    watched: Ints  # the number columns that matter
    seed: int  # Every policy gets the same draws.

    @classmethod
    def of(cls, log: Log, relevant: Bools, seed: int) -> "Escapes | None":
        """Return None where no number moves, or where near rows are no guide."""
        used = relevant & ~np.isnan(log.states).any(axis=0)
        standardiser = Standardiser.of(log.schema, log.states).weighted(used.astype(float))
        moving = np.flatnonzero(used & [column.categories is None for column in log.schema.columns])
        watched = moving[moving != log.schema.clock]
        if not len(watched) or len(standardiser.column) > SETTINGS.max_coordinates or log.schema.amounts:
            return None
        dynamics = NeighbourDynamics(log, np.arange(log.transitions), standardiser, moving, max_degree=1)
        return cls(log, dynamics, nearest_points(log, standardiser), watched, seed)

    def gaps(self, policy: TargetPolicy, probabilities: Floats, v: Floats, gamma: float) -> Gaps:
        """Both arrays have an entry a point."""
        log = self.log
        rng = np.random.default_rng(self.seed)
        logged = log.states[:, self.watched]
        ends = np.array([logged.min(axis=0), logged.max(axis=0)])
        is_wall = (logged[:, None] == ends).sum(axis=0) > SETTINGS.edge_rows / 4
        margin = SETTINGS.escape_margin * logged.std(axis=0)

        episodes = SETTINGS.escape_episodes
        like = rng.choice(len(v), episodes, p=log.start_counts / log.start_counts.sum())
        states = log.states[like]
        exits = np.zeros((len(log.actions), *ends.shape))
        chance = assumed = 0.0
        for step in range(min(log.horizon or SETTINGS.escape_steps, SETTINGS.escape_steps)):
            weight = gamma ** (step + 1) / episodes
            if isinstance(policy, LearnedTarget):
                action = draw(renormalised(policy.probabilities_elsewhere(log, states, like)), rng)
            else:  # A user's function may fail on a state that cannot occur, and a column has no answer.
                action = draw(probabilities[self.nearest(states)], rng)
            moved = self.dynamics.step(states, action, rng.integers(SETTINGS.escape_neighbours, size=len(states)))
            states = moved.following
            states[:, self.watched] = states[:, self.watched].clip(*np.where(is_wall, ends, [[-np.inf], [np.inf]]))
            pushed = states[:, self.watched]
            goes_on = ~moved.ended & np.isfinite(moved.distance)
            passed = np.stack([pushed < ends[0] - margin, pushed > ends[1] + margin], axis=1) & goes_on[:, None, None]
            has_left = passed.any(axis=(1, 2))
            np.add.at(exits, action[has_left], weight * passed[has_left])
            chance += weight * has_left.sum()
            assumed += weight * v[moved.like[has_left]].sum()
            states = states[goes_on & ~has_left]
            like = moved.like[goes_on & ~has_left]
            if weight * len(states) < SETTINGS.escape_tolerance:
                break
        if not chance:
            return Gaps()
        taken, above, place = np.unravel_index(exits.argmax(), exits.shape)
        limit = (np.max if above else np.min)(logged[log.point[log.action == taken], place])
        edge = RangeViolation(int(self.watched[place]), int(taken), float(limit), bool(above))
        return Gaps(float(chance), float(assumed), edge=edge)
