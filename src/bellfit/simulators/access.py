"""From whatever the user has to a counted simulator."""

from typing import Any

import numpy as np

from bellfit.simulators.meter import Counted, Meter
from bellfit.simulators.protocols import Online, Resettable


def is_model(env: Any) -> bool:
    """Recognise a `FiniteMDP` by its attributes, since importing it would load SciPy for every user of Gymnasium."""
    return hasattr(env, "stages") and hasattr(env, "n_states") and not hasattr(env, "step")


def as_resettable(env: Any, rng: np.random.Generator) -> Resettable:
    """Adapt a `FiniteMDP` or a Gymnasium environment. A simulator comes back as it is."""
    if is_model(env):
        from bellfit.simulators.finite import FiniteSimulator

        return FiniteSimulator(env, rng)
    if hasattr(env, "checkpoint") and isinstance(env, Resettable):
        return env
    from bellfit.simulators.gym import GymSimulator

    return GymSimulator(env, seed=rng)


def with_resets(env: Any, rng: np.random.Generator, meter: Meter | None = None, horizon: int | None = None) -> Counted:
    """Return counted access with resets, drawing from `rng`. An adapter that can test itself does so first."""
    simulator = as_resettable(env, rng)
    simulator.reseed(rng)
    counted = Counted(simulator, meter)
    if hasattr(simulator, "self_test"):
        counted.meter.charge(simulator.self_test(horizon))
    return counted


def online(env: Any, rng: np.random.Generator, meter: Meter | None = None) -> Counted:
    """Return counted online access to a `FiniteMDP`, a simulator or a Gymnasium environment, drawing from `rng`."""
    if is_model(env):
        return with_resets(env, rng, meter)
    if isinstance(env, Online):
        env.reseed(rng)
        return Counted(env, meter)
    from bellfit.simulators.gym import GymOnline

    return Counted(GymOnline(env, rng), meter)
