"""The minimax algorithm (Antos, Szepesvari and Munos, 2008; Chen and Jiang, 2019).

With L(h; f) the mean of (h(s, a) - r - gamma * max f(s', .))^2, it picks the f that minimises
L(f; f) - min_h L(h; f). The second term takes away the noise of the next state, which biases L(f; f) alone.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.approx.finite import Finite, FiniteFitter, first_least
from bellfit.approx.protocol import Adaptive, Descending, FunctionClass
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.batch.bounds import discount
from bellfit.logs.log import Log
from bellfit.logs.read import in_memory
from bellfit.policies.policy import Policy
from bellfit.policies.provenance import Provenance


@dataclass(frozen=True, eq=False)
class Learned:
    policy: Policy  # greedy for the function, among the allowed actions that the log names

    def q(self, rows: Any) -> Floats:
        """Return the values (rows, actions) of raw rows, in the order of `policy.actions`."""
        return self.policy.function(self.policy.schema.encode(rows))


@dataclass(frozen=True, eq=False)
class Choice(Learned):
    index: int  # into the class, or for a product into its `listed()`. A tie goes to the first.
    losses: Floats  # (members,)

    @classmethod
    def of(cls, log: Log, members: FiniteFitter, losses: Floats) -> "Choice":
        index = int(first_least(losses))
        return cls(Policy(log.schema, members.member(index), provenance=Provenance.of_fit(log)), index, losses)


def bind_members(functions: Finite, sample: Sample) -> FiniteFitter:
    if not isinstance(functions, Finite):
        raise InputError(
            f"This algorithm tries every member, so it needs a Finite class, not {type(functions).__name__}."
        )
    return functions.listed().bind(sample)


def allowed_values(q: Floats, sample: Sample) -> Floats:
    """Return q (..., states, actions) with -inf where an action is ruled out, unless all of a state's are."""
    if sample.allowed is None:
        return q
    return np.where(sample.allowed | ~sample.allowed.any(axis=1, keepdims=True), q, -np.inf)


def minimax_losses(sample: Sample, values: Floats, helpers: FunctionClass, gamma: float, seed: int = 0) -> Floats:
    """Return the objective of each of the functions (members, states, actions)."""
    fitter = helpers.bind(sample, np.random.default_rng(seed))
    shares = sample.count / sample.count.sum()
    if isinstance(fitter, Descending):
        raise InputError("A network cannot be the helper class of minimax. Give a Finite, Table, Linear or Forest.")
    losses = np.empty(len(values))
    for number, q in enumerate(values):
        # The spread of the targets within a cell is the same in both terms, so the cells' means are enough.
        targets = sample.targets(allowed_values(q, sample).max(axis=1), gamma)
        if isinstance(fitter, Adaptive):
            fitter.adapt(targets)
        own, best = (each[sample.state, sample.action] - targets for each in (q, fitter.fit(targets)))
        losses[number] = shares @ (own**2 - best**2)
    return losses


def minimax(
    log: Log, functions: Finite, helpers: FunctionClass | None = None, *, gamma: float | None = None, seed: int = 0
) -> Choice:
    """Choose among `functions`. `helpers` is any class that holds their backups, and by default the class itself."""
    check_count("seed", seed, minimum=0)
    if helpers is not None and (isinstance(helpers, type) or not isinstance(helpers, FunctionClass)):
        raise InputError("helpers must be a function class, such as Finite(...), Table() or Linear().")
    log = in_memory(log).observed
    sample = Sample.of(log)
    members = bind_members(functions, sample)
    losses = minimax_losses(sample, members.values, helpers or functions, discount(log.summary, gamma), seed)
    return Choice.of(log, members, losses)
