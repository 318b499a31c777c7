"""Summaries of an episode's past, for processes whose state columns leave something out."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel
from bellfit.logs.log import Log
from bellfit.logs.schema import Label, StateColumn

MAX_ACTIONS = 8  # Only the commonest actions get summaries of their own.
NEGLIGIBLE_TAIL = 0.02  # the discounted chance of outlasting a record. Set on the thin wall.
SHORT_TAIL = 0.15  # Set on the buses, where it is 0.4.

_FADES = {"previous": 0.0, "recent": 0.8, "total": 1.0, "mean": 1.0}  # at each step. Policy files assume these.


@kernel
def _fading_sums(amounts: Floats, previous: Ints, fades: Floats) -> Floats:
    """Return (points, sums): the amounts of each point's predecessors, each fading by a factor a step."""
    totals = np.zeros(amounts.shape)
    for point in range(len(previous)):
        before = previous[point]
        if before >= 0:
            for index in range(len(fades)):
                totals[point, index] = amounts[before, index] + fades[index] * totals[before, index]
    return totals


@dataclass(frozen=True)
class Recollection:
    """One summary of the earlier rows."""

    kind: str  # previous, recent, total or mean
    action: Label | None = None  # whose indicator it sums, or None for the reward

    @property
    def name(self) -> str:
        return f"{self.kind}_{'reward' if self.action is None else self.action}"


@dataclass(frozen=True)
class History:
    summaries: tuple[Recollection, ...]

    @classmethod
    def of(cls, log: Log, gamma: float) -> "History":
        """Return the summaries that the records are long enough for.

        A summary with a long memory also tells how long its record has run. A fit on it then never sees the states
        that follow a truncation, and is wrong where much of the value lies there.
        """
        if not log.step.any():
            return cls(())
        unrecorded = log.unrecorded_share(gamma)
        action_kinds = ("previous", "recent", "total")[: 3 if unrecorded <= NEGLIGIBLE_TAIL else 2]
        reward_kinds = ("previous", "recent", "mean")[: 3 if unrecorded <= SHORT_TAIL else 1]
        # One action is left out, since it is whatever the others are not.
        tracked = np.sort(np.argsort(-np.bincount(log.action), kind="stable")[: MAX_ACTIONS + 1])[1:]
        of_actions = [Recollection(kind, log.schema.actions[action]) for action in tracked for kind in action_kinds]
        return cls((*of_actions, *map(Recollection, reward_kinds)))

    @property
    def columns(self) -> tuple[StateColumn, ...]:
        return tuple(StateColumn(summary.name) for summary in self.summaries)

    def summarise(self, actions: tuple[Label, ...], taken: Ints, reward: Floats, previous: Ints) -> Floats:
        """Return (points, summaries). `taken` indexes `actions`, and `previous` is an earlier point, or -1."""
        codes = {label: code for code, label in enumerate(actions)}
        amounts = [reward if one.action is None else taken == codes.get(one.action, -2) for one in self.summaries]
        fades = np.array([*(_FADES[one.kind] for one in self.summaries), 1.0])
        totals = _fading_sums(np.column_stack([*amounts, np.ones(len(reward))]), previous, fades)
        for column, summary in zip(totals.T, self.summaries, strict=False):
            if summary.kind == "mean":
                column /= np.maximum(totals[:, -1], 1)
            elif summary.action is not None:  # Unrounded, a faded count would tell the exact time since the action.
                column[:] = column.round(1)
        return totals[:, :-1]

    def at_points(self, log: Log) -> Floats:
        previous = np.full(len(log.states), -1)
        previous[log.next_point[~log.terminated]] = log.point[~log.terminated]
        reward = np.zeros(len(log.states))
        reward[log.point] = log.reward
        return self.summarise(log.schema.actions, log.taken, reward, previous)
