"""A plan: a parameter, the policy that it gives, and how far to trust it."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bellfit.base.archive import archive_bytes, read_archive
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count
from bellfit.base.files import PathLike, write_whole
from bellfit.base.progress import Progress, silent
from bellfit.planning.evaluation import MeasuredReturn, measure_return
from bellfit.planning.lookahead import Lookahead, act_in
from bellfit.planning.policies import FALLBACKS
from bellfit.planning.probes import check_features
from bellfit.planning.task import Task
from bellfit.simulators.access import with_resets
from bellfit.simulators.protocols import Features

Status = Literal["matched", "unverified", "unrealizable", "stalled", "out of budget"]

_ARRAYS = ("guesses", "queries_before_guess")
# The file's names, and the fields that they fill.
_LOOKAHEAD = {"draws": "draws", "resolution": "resolution", "most_draws": "max_draws", "greedy": "greedy"}
_RETURNS = ("value", "expert_return")
_UNTESTED = (
    "The plan matched when it was made. Its observations are objects that a file cannot hold, so these features could "
    "not be compared with its own."
)
_TASK = ("dimension", "horizon", "gamma", "stationary")


@dataclass(frozen=True, eq=False)
class Plan:
    """What DELPHI or TensorPlan found. Only the status `matched` carries a guarantee; `reasons` explains any other."""

    method: str
    status: Status
    reasons: tuple[str, ...]
    value: MeasuredReturn
    upper_bound: float | None  # on the value that was competed with, if the features can represent it
    loss_bound: float | None  # on that value less the plan's; None unless matched
    misfit: float  # every parameter misses the expert's Bellman equation by this much somewhere
    bound: float  # the radius of the ball in the end
    expert_queries: int
    samples: int  # all of them, with those that measured the return
    resets: int
    iterations: int
    nodes: int  # of TensorPlan's branch and bound
    episode_length: int
    seed: int
    guesses: Floats  # (guesses, d): the last guess made with each number of queries
    queries_before_guess: Ints  # (guesses,)
    policy: Lookahead
    expert_return: MeasuredReturn | None = None  # in the episodes that the expert was watched
    check_queries: int = 0  # the further questions that watching took. The plan learned nothing from them.
    probes: list[Any] | None = field(default=None, repr=False)  # by which `load_plan` knows the features
    _rng: np.random.Generator = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_rng", np.random.default_rng([self.seed, 1]))

    @property
    def theta(self) -> Floats:
        return self.policy.theta

    @property
    def proviso(self) -> str | None:
        """The assumption behind a match that no expert's play has confirmed."""
        if self.status != "matched" or self.expert_return is not None:
            return None
        rival = "the expert's" if self.method == "delphi" else "the optimal"
        return (
            f"The match holds only if the features can represent {rival} value with a parameter of norm at most "
            f"{self.bound:g}. That was not confirmed: with other features, a better policy may earn far more."
        )

    @property
    def fallback(self) -> str | None:
        """What took the place of a linear value: "model", "classifier", "scores", or None."""
        return next((name for name, kind in FALLBACKS.items() if isinstance(self.policy, kind)), None)

    def act(self, env: Any, observation: Any, step: int) -> int:
        """Look one step ahead from the state that `env` is in, and return an action. `env` stays as it was."""
        return act_in(env, self.policy, observation, step, self._rng)

    def measure(self, env: Any, episodes: int = 100, *, seed: int = 0, progress: Progress = silent) -> MeasuredReturn:
        """Measure the return again, on fresh episodes."""
        simulator = with_resets(env, np.random.default_rng(seed), horizon=self.policy.task.horizon)
        episodes = check_count("episodes", episodes, minimum=2)
        return measure_return(simulator, self.policy, episodes, self.episode_length, seed, progress=progress)

    def learning_curve(
        self, env: Any, points: int = 8, episodes: int = 10, *, seed: int = 0, progress: Progress = silent
    ) -> list[tuple[int, MeasuredReturn]]:
        """Measure the guesses made along the way, against the queries that each had. The expert is not asked."""
        simulator = with_resets(env, np.random.default_rng(seed), horizon=self.policy.task.horizon)
        earlier = np.flatnonzero(self.queries_before_guess < self.expert_queries)
        chosen = earlier[np.unique(np.linspace(0, len(earlier) - 1, min(points, len(earlier))).round().astype(int))]
        curve = []
        for done, index in enumerate(chosen):
            progress("measuring earlier guesses", done, len(chosen))
            policy = Lookahead(self.policy.task, self.guesses[index], self.policy.draws)
            value = measure_return(simulator, policy, episodes, self.episode_length, seed)
            curve.append((int(self.queries_before_guess[index]), value))
        return [*curve, (self.expert_queries, self.value)]

    def _figures(self) -> dict[str, Any]:
        apart = (*_ARRAYS, "policy", "probes")
        figures = {each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.init}
        returns = {name: dataclasses.asdict(figures[name]) for name in _RETURNS if figures[name] is not None}
        return {name: figure for name, figure in figures.items() if name not in apart} | returns

    def summary(self) -> dict[str, Any]:
        """Return the figures, as the command line prints them."""
        task = {name: getattr(self.policy.task, name) for name in _TASK}
        rule = {"deterministic": self.policy.draws == 1, "greedy": self.policy.greedy, "fallback": self.fallback}
        return self._figures() | {"proviso": self.proviso} | task | rule | {"theta": self.theta.tolist()}

    def to_bytes(self) -> bytes:
        metadata = {
            "figures": self._figures(),
            "task": {name: getattr(self.policy.task, name) for name in _TASK},
            "lookahead": {name: getattr(self.policy, field) for name, field in _LOOKAHEAD.items()},
            "fallback": self.fallback,
            "probes": self.probes,
        }
        parts = {each.name for each in dataclasses.fields(self.policy)} - {"task", *_LOOKAHEAD.values()}
        arrays = {name: np.asarray(getattr(self.policy, name)) for name in sorted(parts)}
        return archive_bytes("plan", metadata, arrays | {name: getattr(self, name) for name in _ARRAYS})

    def save(self, path: PathLike) -> None:
        """Write one file, which holds no code. `load_plan` needs the features again."""
        write_whole({Path(path): self.to_bytes()})


def load_plan(path: PathLike, features: Features) -> Plan:
    """Read a saved plan. `features` must be the function that it was made with, and is tested on saved states."""
    metadata, arrays = read_archive(path, "plan")
    task = Task(features, **metadata["task"])
    figures = metadata["figures"] | {name: arrays.pop(name) for name in _ARRAYS}
    figures |= {name: MeasuredReturn(**figures[name]) for name in _RETURNS if figures.get(name)}
    figures["reasons"] = tuple(figures["reasons"])
    probes = metadata.get("probes")
    if probes:
        check_features(task, probes)
    elif probes is not None and figures["status"] == "matched":
        figures |= {"status": "unverified", "reasons": (_UNTESTED,), "loss_bound": None}
    parts: dict[str, Any] = arrays | {field: metadata["lookahead"][name] for name, field in _LOOKAHEAD.items()}
    kind = FALLBACKS.get(metadata.get("fallback", ""), Lookahead)
    return Plan(**figures, policy=kind(task, **parts), probes=probes)
