"""`explore`: learn a policy by playing an environment that is hard to explore."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from gymnasium import spaces

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number, check_positive
from bellfit.base.errors import InputError
from bellfit.base.files import PathLike
from bellfit.base.kernels import blocks
from bellfit.base.outputs import save_outputs
from bellfit.base.plain import to_json
from bellfit.base.progress import Progress, silent
from bellfit.base.wrappers import working_layers
from bellfit.instances.online.deep_sea import DeepSea
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.read import in_memory, read_log
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.solver import solve
from bellfit.mdp.tabular import from_gymnasium
from bellfit.online.deadline import Deadline
from bellfit.online.episodes import MAX_EPISODES
from bellfit.online.loop import Experience
from bellfit.online.methods import choose_method, suited_to
from bellfit.online.observations import Observations
from bellfit.online.protocol import Method, Task
from bellfit.online.tabular import UCBVI, EpsilonGreedy
from bellfit.policies.format import policy_bytes
from bellfit.policies.marks import Marked, depth_for, state_hashes
from bellfit.policies.policy import Policy
from bellfit.policies.provenance import Provenance
from bellfit.policies.recognition import TrainingEpisodes
from bellfit.simulators.access import online
from bellfit.simulators.collect import Decision, decision_table
from bellfit.simulators.gym import time_limit
from bellfit.simulators.protocols import Features
from bellfit.tables.table import table_bytes

MAX_HORIZON = 100_000
MAX_ACTIONS = 10_000
FILES = ("policy.bellfit", "log.parquet", "result.json", "report.html")
_MAX_TEST_EPISODES = 500


@dataclass(frozen=True, eq=False)
class Exploration:
    """The last `test_episodes` of `returns` were played by `policy`, and did not shape it."""

    method: str
    horizon: int
    returns: Floats  # (episodes,) undiscounted
    policy: Policy
    test_episodes: int
    optimum: float | None  # the best expected return, where it is known
    notes: tuple[str, ...]
    observations: Observations = field(repr=False)
    decisions: Sequence[Decision] = field(repr=False)
    stopped_by: Literal["episodes", "seconds", "interrupt"] = "episodes"

    @property
    def final_return(self) -> float | None:
        """The policy's mean return in the test episodes."""
        return float(self.returns[-self.test_episodes :].mean()) if self.test_episodes else None

    @property
    def final_error(self) -> float | None:
        """The standard error of `final_return`."""
        count = self.test_episodes
        return float(self.returns[-count:].std(ddof=1)) / math.sqrt(count) if count > 1 else None

    @property
    def regret(self) -> Floats | None:
        """The running sum of the optimum less each return, where the optimum is known."""
        return None if self.optimum is None else np.cumsum(self.optimum - self.returns)

    def act(self, observation: Any, step: int = 0) -> int:
        """Return the policy's action for one of the environment's observations. `step` counts from 0."""
        return int(self.policy.actions[self.policy.choose(self.observations.encode([observation], [step]))[0]])

    @cached_property
    def table(self) -> pl.DataFrame:
        """The experience, one row a decision."""
        space, columns, parts = self.observations.space, pl.selectors.starts_with("obs", "next_obs"), []
        for rows in blocks(len(self.decisions), 1 + 10_000_000 // len(self.policy.state_columns)):
            part = decision_table(space, self.decisions[rows])
            # One-hot observations would otherwise fill the memory.
            is_binary = part.width > 100 and np.isin(part.select(columns).to_numpy(), (0, 1)).all()
            parts.append(part.cast({columns: pl.Int8}) if is_binary else part)
        return pl.concat(parts, how="vertical_relaxed")

    @cached_property
    def log(self) -> Log:
        """The experience, ready for `learn` and `evaluate`."""
        return in_memory(read_log(self.table, horizon=self.horizon))

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "horizon": self.horizon,
            "episodes": len(self.returns),
            "steps": len(self.decisions),
            "final_return": self.final_return,
            "final_error": self.final_error,
            "test_episodes": self.test_episodes,
            "optimum": self.optimum,
            "regret": None if self.regret is None else float(self.regret[-1]),
            "stopped_by": self.stopped_by,
            "notes": self.notes,
            "returns": self.returns,
        }

    def save(self, folder: PathLike) -> None:
        """Write policy.bellfit, log.parquet, result.json and report.html."""
        from bellfit.report.explore import exploration_page

        summary = self.summary()
        contents = policy_bytes(self.policy), table_bytes(self.table, FILES[1]), to_json(summary).encode()
        save_outputs("explore", folder, dict(zip(FILES, (*contents, exploration_page(summary)), strict=True)))


def explore(
    env: Any,
    *,
    horizon: int | None = None,
    episodes: int = 2000,
    seconds: float | None = None,
    method: str | Method = "auto",
    features: Features | None = None,
    optimum: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Exploration:
    """Play a Gymnasium environment with discrete actions, or a FiniteMDP, and learn to earn the most in an episode.

    Args:
        horizon: the most steps an episode has. By default, and at most, the environment's time limit.
        episodes: in all. The last tenth, up to 500, test the final policy.
        seconds: stop sooner once this time is up, as Ctrl-C does. The best policy so far comes back.
        method: "auto", a name in `bellfit.online.methods.METHODS`, or settings such as `UCBVI(...)` and `LSVI(...)`.
        features: `features(observation, step)` returns one vector, or one for each action.
        optimum: the best expected return, for the regret. It is computed where the environment shows its model.
    """
    check_count("episodes", episodes, maximum=MAX_EPISODES)
    check_count("seed", seed, minimum=0)
    if features is not None and not callable(features):
        raise InputError(f"features is {features!r:.80}. Give a function of (observation, step) that returns a vector.")
    if optimum is not None:
        check_number("optimum", optimum)
    deadline = Deadline(None if seconds is None else check_positive("seconds", seconds))
    settings = choose_method(method, features is not None)
    world_rng, random_rng, learner_rng = np.random.default_rng(seed).spawn(3)
    simulator = online(env, world_rng)
    check_count("The number of actions", len(simulator.actions), maximum=MAX_ACTIONS)
    space, horizon = _space_and_horizon(env, horizon)

    tests = min(episodes // 10, _MAX_TEST_EPISODES)
    experience = Experience(simulator, horizon, episodes, deadline, progress)
    with deadline.ending_at_ctrl_c():
        seen = experience.play_at_random(space, tests, random_rng)
        observations = Observations(space, simulator.actions, horizon, seen)
        task = Task(len(simulator.actions), horizon, episodes, observations, features)
        settings = settings or suited_to(task)
        learner = settings.learner(task, learner_rng)
        experience.teach(learner, episodes - tests)
        trained = len(experience.returns)
        policy = Policy(observations.schema, learner.function(experience.decisions))
        experience.test(policy, observations, tests)
        provenance = _provenance(experience.decisions, observations, horizon, trained)
        optimum = _known_optimum(env, horizon) if optimum is None else float(optimum)

    returns = np.array(experience.returns)
    return Exploration(
        method=settings.name,
        horizon=horizon,
        returns=returns,
        policy=replace(policy, provenance=provenance),
        test_episodes=len(returns) - trained,
        optimum=optimum,
        notes=_notes(settings, observations, experience.decisions, returns),
        observations=observations,
        decisions=experience.decisions,
        stopped_by="interrupt" if deadline.is_interrupted else "seconds" if len(returns) < episodes else "episodes",
    )


def _space_and_horizon(env: Any, horizon: int | None) -> tuple[spaces.Space[Any], int]:
    if hasattr(env, "observation_space"):
        space, limit = env.observation_space, time_limit(env)
    elif isinstance(env, FiniteMDP):
        space, limit = spaces.Discrete(env.n_states), env.horizon
    else:
        raise InputError(f"This {type(env).__name__} has no observation_space. Give a Gymnasium environment.")
    if horizon is None and limit is None:
        raise InputError("The environment has no time limit. Give a horizon: the most steps that an episode may take.")
    if horizon is not None:
        check_count("horizon", horizon)
    steps = int(min(each for each in (horizon, limit) if each is not None))
    check_count("horizon", steps, maximum=MAX_HORIZON)
    return space, steps


def _known_optimum(env: Any, horizon: int) -> float | None:
    """Solve the environment's own model, where it has one."""
    if isinstance(env, FiniteMDP):
        return solve(env).start_value if (env.horizon, env.gamma) == (horizon, 1) else None
    *outer, inner = working_layers(env)
    if isinstance(inner, DeepSea):
        return inner.optimum if horizon >= inner.size and not outer else None
    if not hasattr(inner, "initial_state_distrib"):
        return None
    try:
        return solve(from_gymnasium(env, horizon=horizon)).start_value
    except InputError:  # It has no table, or plays by other rules.
        return None


def _provenance(decisions: Sequence[Decision], observations: Observations, horizon: int, taught: int) -> Provenance:
    """Return what lets `evaluate` know the first `taught` episodes, which chose the policy."""
    rows = [(each.episode, each.step, each.action, each.reward) for each in decisions]
    table = pl.DataFrame(rows, ["episode", "step", "action", "reward"], orient="row")
    log = in_memory(read_log(table.with_columns(state=0), ends="terminated", state=["state"], horizon=horizon))
    marked = Marked.of(Dataset.of(log), log.schema, depth_for(log))
    firsts = [each.observation for each in decisions if each.step == 0]
    starts = state_hashes(observations.schema, observations.encode(firsts, [0] * len(firsts)))
    marks = replace(marked.marks, start=starts)
    return Provenance(TrainingEpisodes.of(marks[np.arange(len(marks)) < taught], depth_for(log)), 1.0, horizon)


def _notes(
    method: Method, observations: Observations, decisions: Sequence[Decision], returns: Floats
) -> tuple[str, ...]:
    notes = []
    if observations.continuous and method.takes_features:
        notes.append(
            "A policy file holds no code, so the policy is a forest that imitates the choices on your features."
        )
    elif observations.continuous and isinstance(method, UCBVI | EpsilonGreedy):
        notes.append(
            "The observations are continuous, so they were merged into cells of a grid. Features may do better."
        )
    if isinstance(method, UCBVI | EpsilonGreedy):
        recent = [observations.key(each.observation) for each in decisions[-5000:]]
        if len(recent) >= 500 and 2 * len(set(recent)) > len(recent):
            notes.append("States seldom repeat, so a table learns little. Give features, or show less of the state.")
    if len(returns) > 1 and np.ptp(returns) == 0:
        notes.append(
            f"Every episode returned {returns[0]:g}. If more can be earned, it was not found: try more episodes."
        )
    return tuple(notes)
