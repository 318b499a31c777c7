"""Summaries of an episode's past, for processes whose state columns leave something out."""

from dataclasses import dataclass, field, replace
from itertools import chain, count

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.base.kernels import kernel
from bellfit.logs.log import Log
from bellfit.logs.schema import Label, Schema, StateColumn
from bellfit.tables.cells import fold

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
    action: Label | None = None  # whose indicator it sums, or None for the reward or the amount
    of_amount: bool = False  # where the actions are amounts
    suffix: str = field(default="", compare=False)  # sets the name apart from a column of the user's

    @property
    def name(self) -> str:
        subject = "amount" if self.of_amount else "reward" if self.action is None else self.action
        return f"{self.kind}_{subject}{self.suffix}"

    @property
    def of_reward(self) -> bool:
        return self.action is None and not self.of_amount

    @property
    def adjusting_column(self) -> StateColumn:
        """Its column in a log that scores a policy. The name is the same for every policy."""
        subject = "amount" if self.of_amount else "reward" if self.action is None else f"action {self.action}"
        return StateColumn(f"({self.kind} {subject})")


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
        if log.episode_column in [column.name for column in log.schema.columns]:
            reward_kinds = ()  # An episode's own term ties its residuals to its other rewards (Nickell, 1981).
        if log.amount is not None:
            of_actions = [Recollection(kind, of_amount=True) for kind in action_kinds]
        else:
            # One action is left out, since it is whatever the others are not.
            tracked = np.sort(np.argsort(-np.bincount(log.action), kind="stable")[: MAX_ACTIONS + 1])[1:]
            of_actions = [Recollection(kind, log.schema.actions[code]) for code in tracked for kind in action_kinds]
        roles = [name for name in log.origin.keywords.values() if isinstance(name, str)]
        in_use = [*log.schema.header, *log.extras.columns, *log.outcome_names, *roles]
        return cls(_named_apart([*of_actions, *map(Recollection, reward_kinds)], in_use))

    @property
    def names(self) -> list[str]:
        return [summary.name for summary in self.summaries]

    @property
    def columns(self) -> tuple[StateColumn, ...]:
        return tuple(map(StateColumn, self.names))

    @property
    def uses_rewards(self) -> bool:
        return any(summary.of_reward for summary in self.summaries)

    @property
    def uses_actions(self) -> bool:
        return not all(summary.of_reward for summary in self.summaries)

    def summarise(self, schema: Schema, taken: Ints, amount: Floats, reward: Floats, previous: Ints) -> Floats:
        """Return (points, summaries). `taken` indexes the schema's actions. `previous` is an earlier point, or -1."""

        def summed(summary: Recollection) -> Floats | Bools:
            if summary.action is None:
                return amount if summary.of_amount else reward
            return np.asarray((taken == _code(schema, summary.action)) & (taken >= 0))

        fades = np.array([*(_FADES[one.kind] for one in self.summaries), 1.0])
        totals = _fading_sums(np.column_stack([*map(summed, self.summaries), np.ones(len(reward))]), previous, fades)
        for column, summary in zip(totals.T, self.summaries, strict=False):
            if summary.kind == "mean":
                column /= np.maximum(totals[:, -1], 1)
            elif summary.action is not None:  # Unrounded, a faded count would tell the exact time since the action.
                column[:] = column.round(1)
        return totals[:, :-1]

    def at_points(self, log: Log) -> Floats:
        """Return (points, summaries): those that `adjusting` has put in the log, or else from its rows."""
        places = {column.name: place for place, column in enumerate(log.schema.columns)}
        stored = [places.get(summary.adjusting_column.name) for summary in self.summaries]
        if stored and None not in stored:
            return log.states[:, np.array(stored)]
        reward = np.zeros(len(log.states))
        reward[log.point] = log.reward
        amount = _amounts(log) if any(summary.of_amount for summary in self.summaries) else reward
        return self.summarise(log.schema, log.taken, amount, reward, _previous_points(log))

    def adjusting(self, log: Log) -> Log:
        """Return the log with the summaries as adjusting columns. They then outlast any selection of its rows."""
        for summary, values in zip(self.summaries, self.at_points(log).T, strict=True):
            if summary.adjusting_column not in log.schema.columns:
                log = log.adjusted_for(summary.adjusting_column, values)
        return log


def _named_apart(summaries: list[Recollection], in_use: list[str]) -> tuple[Recollection, ...]:
    taken = set(map(fold, in_use))
    named = []
    for summary in summaries:
        variants = chain([summary], (replace(summary, suffix=f"_{number}") for number in count(2)))
        named.append(next(variant for variant in variants if fold(variant.name) not in taken))
        taken.add(fold(named[-1].name))
    return tuple(named)


def _code(schema: Schema, action: Label) -> int:
    """Another log may write the label in another way."""
    return schema.actions.index(action) if action in schema.actions else int(schema.action_codes([action])[0])


def _amounts(log: Log) -> Floats:
    if log.amount is not None:
        return log.amount
    if any(isinstance(label, str) for label in log.actions):
        raise InputError("The policy sums the earlier amounts, and this log's actions are not numbers. Correct them.")
    return np.array(log.actions, float)[log.taken]


def _previous_points(log: Log) -> Ints:
    previous = np.full(len(log.states), -1)
    # A row follows the one before even where that one's `next_` cells differ, or a block of a long record ended.
    follows = log.step[1:] > 0 if log.position is None else np.diff(log.position) > 0
    previous[log.point[1:][follows]] = log.point[:-1][follows]
    previous[log.next_point[~log.terminated]] = log.point[~log.terminated]
    return previous
