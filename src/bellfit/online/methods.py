"""The methods of `explore` by name. To add one, write a `Method` and list it here."""

from collections.abc import Callable
from functools import partial

from bellfit.base.errors import InputError
from bellfit.online.deep import DQN
from bellfit.online.linear import LSVI
from bellfit.online.protocol import Method, Task
from bellfit.online.q_lambda import QLambda
from bellfit.online.tabular import LONG_HORIZON, UCBVI, EpsilonGreedy

METHODS: dict[str, Callable[[], Method]] = {
    "ucbvi": UCBVI,
    "q-lambda": QLambda,
    "lsvi-ucb": LSVI,
    "rlsvi": partial(LSVI, randomised=True),
    "epsilon-greedy": EpsilonGreedy,
    "dqn": DQN,
    "brm": partial(DQN, gradient="residual"),
}


def choose_method(method: str | Method, has_features: bool) -> Method | None:
    """Turn a name into settings. "auto" is LSVI-UCB where there are features, and otherwise None: see `suited_to`."""
    if isinstance(method, str):
        name = method.lower().replace("_", "-")
        if name == "auto":
            return LSVI() if has_features else None
        if name in METHODS:
            method = METHODS[name]()
    if isinstance(method, str | type) or not isinstance(method, Method):
        raise InputError(
            f"There is no method {method!r}. Choose from auto, {', '.join(METHODS)}, or give its settings."
        )
    if has_features and not method.takes_features:
        raise InputError(f"The method {method.name} would ignore the features. Leave them out, or choose lsvi-ucb.")
    return method


def suited_to(task: Task) -> Method:
    """Choose tiles for continuous states, unless the horizon is so short that the step matters. Else choose a table."""
    return QLambda() if task.observations.continuous and task.horizon > LONG_HORIZON else UCBVI()
