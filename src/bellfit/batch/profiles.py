"""Learning from value profiles: the slides' second attempt, in which the learner never sees a state.

It sees only the profile (f(s, a) for every member f and action a). If q* is a member, states with equal profiles have
equal q*. So a table over the profiles recovers q*, although the states that it merges may move quite differently.
"""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.approx.finite import Finite
from bellfit.approx.protocol import QFunction
from bellfit.approx.sample import Sample
from bellfit.approx.table import Table
from bellfit.base.arrays import Floats
from bellfit.batch.bellman import Fit, fqi
from bellfit.batch.bounds import discount
from bellfit.batch.minimax import bind_members
from bellfit.logs.log import Log
from bellfit.logs.read import in_memory
from bellfit.logs.schema import Schema, StateColumn
from bellfit.policies.policy import Policy
from bellfit.policies.provenance import Provenance


@dataclass(frozen=True, eq=False)
class Masked:
    """A log whose states are profiles, and the same class as functions of a profile."""

    log: Log
    functions: Finite
    members: list[QFunction]  # as functions of the original states

    def profiles(self, states: Floats) -> Floats:
        """Return (rows, members * actions). Profiles are equal only if exactly so: closeness is not transitive."""
        return np.hstack([member(states) for member in self.members])


def mask_states(log: Log, functions: Finite) -> Masked:
    """Hide each state behind its profile. Every value-based algorithm runs on the result as it would on the log."""
    log = in_memory(log).observed
    sample = Sample.of(log)
    bound = bind_members(functions, sample)
    actions = len(log.actions)
    numbers = range(len(bound.values))
    columns = tuple(StateColumn(f"f{number}({label})") for number in numbers for label in log.actions)
    states = np.hstack(list(bound.values))[sample.of_point]
    readers = [lambda profiles, at=number * actions: profiles[:, at : at + actions] for number in numbers]
    masked = replace(log, schema=Schema(columns, log.schema.actions), states=states, horizon=None, time_limit=None)
    return Masked(masked, Finite(readers), [bound.member(number) for number in numbers])


def learn_from_profiles(log: Log, functions: Finite, *, gamma: float | None = None) -> Fit:
    """Solve the model that counts moves between profiles, and lift the answer back to the states.

    An action that the log never takes with a profile gets the value -inf there.
    """
    log = in_memory(log).observed
    masked = mask_states(log, functions)
    fit = fqi(masked.log, Table(), gamma=discount(log.summary, gamma))
    on_profiles = fit.policy

    def lifted(states: Floats) -> Floats:
        profiles = masked.profiles(states)
        assert on_profiles.support is not None
        return np.where(on_profiles.support(profiles) > 0, on_profiles.function(profiles), -np.inf)

    return replace(fit, policy=Policy(log.schema, lifted, provenance=Provenance.of_fit(log, fit.gamma)))
