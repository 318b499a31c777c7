"""What `bellfit plan` is given: a problem put together from names."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bellfit.base.errors import InputError
from bellfit.instances.planning.examples import EXAMPLES
from bellfit.planning.task import check_timing
from bellfit.simulators.access import is_model
from bellfit.simulators.gym import discrete_actions, time_limit
from bellfit.simulators.loading import make_environment, users_function
from bellfit.simulators.protocols import Expert, Features


@dataclass(frozen=True)
class Problem:
    env: Any
    features: Features
    expert: Expert | None = None
    horizon: int | None = None
    gamma: float = 1.0
    bound: float = 100.0
    deterministic: bool | None = None
    stationary: bool = False
    expert_value: float | None = None  # known for the built-in examples only

    @property
    def actions(self) -> range:
        if hasattr(self.env, "action_space"):
            return discrete_actions(self.env)
        return range(self.env.n_actions) if is_model(self.env) else self.env.actions


def assemble(
    env: str, options: Sequence[str], features: str | None, expert: str | None, settings: Mapping[str, Any]
) -> Problem:
    """Return a built-in example, or the user's problem. Settings that are not None replace the defaults."""
    given = {name: value for name, value in settings.items() if value is not None}
    if env in EXAMPLES:
        if options:
            raise InputError(f'The example "{env}" takes no --option. Name a Gymnasium id to set options.')
        world = EXAMPLES[env](0)
        problem = Problem(
            world.env() if world.deterministic else world.simulator(),
            world.features,
            world.expert,
            world.horizon,
            world.gamma,
            world.bound,
            world.deterministic,
            world.stationary,
            None if expert or {"horizon", "gamma"} & set(given) else world.expert_value,
        )
        if features is not None:
            given["features"] = users_function(features, "--features")
    elif features is None:
        raise InputError(
            f'"{env}" is not a built-in example ({", ".join(EXAMPLES)}). For an environment of your own, give '
            "--features module:function, where function(observation, step) returns a vector."
        )
    else:
        made = make_environment(env, options)
        if not (hasattr(made, "action_space") or hasattr(made, "checkpoint") or is_model(made)):
            raise InputError(f"{env} returned a {type(made).__name__}. It must return a Gymnasium environment.")
        problem = Problem(made, users_function(features, "--features"))
        if is_model(made):
            problem = dataclasses.replace(problem, horizon=made.horizon, gamma=made.gamma)
        elif given.get("gamma", 1) == 1:
            problem = dataclasses.replace(problem, horizon=getattr(made, "time_limit", None) or time_limit(made))
    if expert is not None and expert != "ask":
        given["expert"] = users_function(expert, "--expert")
    problem = dataclasses.replace(problem, **given)
    check_timing(problem.horizon, problem.gamma)
    return problem
