"""TensorPlan: plan with a linear value and few actions, with no expert (section 4 of Amortila's thesis proposal).

A failing state demands that some action be consistent. That is one linear constraint on the symmetric tensor
(1 (+) theta)^A, so there are at most C(d + A, A) failures. The optimistic step is solved exactly, which takes up to A^d
nodes. The plan competes with the best deterministic policy whose value is linear.
"""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import LimitError
from bellfit.base.progress import Progress, silent
from bellfit.planning.branching import Branching
from bellfit.planning.check import FEW_EPISODES
from bellfit.planning.lookahead import Look, NoisyLook, RandomnessError
from bellfit.planning.plan import Plan
from bellfit.planning.rows import Row, draw_more, draws_to_explain, new_row, noisy_versions, worth_a_new_row
from bellfit.planning.search import Evidence, GiveUpError, Search
from bellfit.planning.setting import EPISODES, MAX_SAMPLES, Setting, prepare
from bellfit.planning.versions import NoisyVersions
from bellfit.simulators.meter import Meter
from bellfit.simulators.protocols import Features

MAX_NODES = 3_000_000
MAX_NOISY_NODES = 20_000
_HOPELESS = 1e12  # An A^d past this is refused untried. Below it, structure often prunes the tree to size.
_PROBES = 64  # Draws of each action of a stored state, where the user has not said that one is enough.
_STATE_PRICE = 500_000  # Samples, rather than store one more state.


def tensorplan(
    env: Any,
    features: Features,
    horizon: int | None = None,
    bound: float = 100.0,
    epsilon: float = 0.1,
    seed: int = 0,
    *,
    deterministic: bool | None = None,
    gamma: float = 1.0,
    stationary: bool = False,
    episodes: int = EPISODES,
    max_nodes: int | None = None,
    max_samples: int = MAX_SAMPLES,
    fallback: bool = True,
    progress: Progress = silent,
) -> Plan:
    """Find a policy within `epsilon` of the optimum, whose value must be linear in the features.

    The arguments are those of `delphi`, except for these.

    Args:
        bound: at least the norm of the optimal parameter. With no expert, nothing can prove it too small.
        deterministic: None starts with exact rows, tests them all along, and starts again once an outcome varies.
        max_nodes: by default a problem that is too large raises `LimitError`. With this budget it is tried, and the
            best policy so far comes back with an upper bound on the optimum.
        fallback: where the states are few, solve a sampled model too, and prefer its policy if that earns more.
    """
    if max_nodes is not None:
        check_count("max_nodes", max_nodes)
    setting = prepare(
        env,
        features,
        horizon=horizon,
        gamma=gamma,
        stationary=stationary,
        bound=bound,
        epsilon=epsilon,
        episodes=episodes,
        meter=Meter(max_samples=max_samples),
        seed=seed,
        progress=progress,
    )
    actions, dimension = len(setting.simulator.actions), setting.task.dimension
    if max_nodes is None and dimension * math.log(actions) > math.log(_HOPELESS):
        raise _too_large(setting, "is out of reach")
    if deterministic is None or deterministic:
        try:
            return Search(setting, ExactStates(setting, max_nodes, verify=deterministic is None)).run(fallback=fallback)
        except RandomnessError:
            if deterministic:
                raise
    return Search(setting, NoisyStates(setting, max_nodes)).run(fallback=fallback)


def iteration_bound(dimension: int, actions: int) -> int:
    """Return the most guesses that exact rows can take: the dimension of the symmetric tensors, below (d + 1)^A."""
    return math.comb(dimension + actions, actions)


def _too_large(setting: Setting, what: str) -> LimitError:
    actions, dimension = len(setting.simulator.actions), setting.task.dimension
    return LimitError(
        f"TensorPlan with {actions} actions and {dimension} features {what}. Its search takes up to "
        f"{actions}^{dimension} nodes; about a million can be searched, or ten thousand under noise. Use fewer "
        "features, use DELPHI with an expert, or set max_nodes to get the best policy found within that many."
    )


class _States(Evidence):
    method = "tensorplan"

    def __init__(self, setting: Setting, max_nodes: int | None) -> None:
        self.bound = setting.bound
        self._setting, self._max_nodes = setting, max_nodes

    def _restart(self) -> None:
        """Open the root again, keeping the states."""
        raise NotImplementedError

    def _allow_more(self, states: int) -> None:
        """No parameter fits, so take the features to miss by more."""
        task = self._setting.task
        if self.against_features() is not None and states > 4 * task.dimension + 10:
            raise GiveUpError("unrealizable", "Further states would not help.")
        self.allowance = 3 * self.allowance or self._setting.epsilon / (17 * task.effective_horizon)
        self._restart()

    def _check_budget(self, upper_bound: float) -> None:
        most = MAX_NODES if self.deterministic else MAX_NOISY_NODES
        if len(self._setting.simulator.actions) ** self._setting.task.dimension > 2 * most:
            most //= 15  # Only structure can save it, and that shows early.
        most = self._max_nodes or most
        self._setting.progress("branch and bound", self.nodes, most)
        if self.nodes <= most:
            return
        if self.against_features() is not None:
            raise GiveUpError("unrealizable", f"The search for an approximate fit stopped after {most:,} nodes.")
        if self._max_nodes is None:
            raise _too_large(self._setting, f"did not finish in {most:,} nodes")
        raise GiveUpError(
            "out of budget",
            f"The budget of {most:,} nodes is spent. No policy whose value is linear earns more than "
            f"{upper_bound:.6g}, and the plan may earn much less.",
        )

    def against_features(self) -> str | None:
        if self._setting.is_negligible(self.allowance):
            return None
        return (
            f"The features cannot represent the value of any policy with a parameter of norm at most {self.bound:g}: "
            "no such parameter is consistent at all the states seen. The plan is the best policy that was found, and "
            "has no guarantee. Add features, or raise the bound."
        )


class ExactStates(_States):
    """The failing states of a deterministic simulator."""

    deterministic = True

    def __init__(self, setting: Setting, max_nodes: int | None, verify: bool) -> None:
        super().__init__(setting, max_nodes)
        self.repeats = FEW_EPISODES if verify else 1
        tolerance = setting.epsilon / (2 * setting.task.effective_horizon)
        self._tree = Branching(setting.starts.mean, setting.bound, len(setting.simulator.actions), tolerance)
        self._verify, self._failures = verify, 0

    def guess(self) -> Floats:
        while (theta := self._tree.advance()) is None:
            self.nodes = self._tree.nodes
            if self._tree.upper_bound == -math.inf:
                self._allow_more(self._failures)
            self._check_budget(self._tree.upper_bound)
        return theta

    def _restart(self) -> None:
        self._tree.restart(4 * self.allowance)

    def mend(self, failure: Look) -> None:
        task, rows = self._setting.task, failure.rows(self._setting.task.gamma)
        for action, row in zip(failure.actions, rows if self._verify else (), strict=False):
            measured = new_row(self._setting, failure.state, action, _PROBES).measured
            if not np.allclose(measured.mean, row) or max(measured.deviations) > 1e-9 * np.abs(row).max():
                raise RandomnessError(failure.state, action)
        self._tree.add_state(rows, failure.state.psi)
        self._failures += 1
        if (
            self._failures >= iteration_bound(task.dimension, len(self._setting.simulator.actions))
            and not self.allowance
        ):
            raise GiveUpError("stalled", "There were more failures than exact rows allow. Rescale the features.")


Choices = tuple[tuple[int, int], ...]  # (a stored state, the index of its action)


class NoisyStates(_States):
    """The failing states of a stochastic simulator. A node's key is the optimum over its rows' likelihood region."""

    deterministic = False

    def __init__(self, setting: Setting, max_nodes: int | None) -> None:
        super().__init__(setting, max_nodes)
        self._states: list[list[Row]] = []
        self._wanted: list[int] = []  # States that were stored for their precision, though they did not fail.
        self._order = itertools.count(0, -1)  # Among equal keys the newest goes first.
        self._heap: list[tuple[float, int, Choices]] = [(-math.inf, 0, ())]
        self._chosen: list[Row] = []
        self._versions: NoisyVersions = noisy_versions(setting, [], self.bound)

    def guess(self) -> Floats:
        start = self._setting.starts.mean
        while True:
            if not self._heap:
                self._allow_more(len(self._states))
            self._check_budget(-self._heap[0][0])
            # A node waits under its parent's key or an old one, and is solved when it comes to the top.
            choices = heapq.heappop(self._heap)[2]
            self.nodes += 1
            rows = [self._states[state][action] for state, action in choices]
            versions = noisy_versions(self._setting, rows, self.bound, self.allowance)
            if versions.min_misfit > versions.misfit_limit:
                continue
            theta = versions.optimistic(start)
            key, state = -float(start @ theta), self._to_branch_on(theta, choices)
            branches = [()] if state is None else [((state, action),) for action in range(len(self._states[state]))]
            is_best = not self._heap or key <= self._heap[0][0]
            for branch in branches:
                heapq.heappush(self._heap, (key, next(self._order), choices + branch))
            if state is None and is_best:
                self._chosen, self._versions = rows, versions
                return theta

    def _restart(self) -> None:
        self._heap = [(-math.inf, 0, ())]

    def _to_branch_on(self, theta: Floats, choices: Choices) -> int | None:
        def miss(row: Row) -> float:
            error = math.sqrt(row.measured.variance(theta) / row.measured.count)
            return abs(row.measured.residual(theta)) - 2 * error - self._setting.epsilon / row.measured.count

        decided = {state for state, _ in choices}
        misses = {state: min(map(miss, rows)) for state, rows in enumerate(self._states) if state not in decided}
        if misses and max(misses.values()) > 2 * self.allowance:
            return max(misses, key=misses.__getitem__)
        return next((state for state in self._wanted if state not in decided), None)

    def _store(self, look: NoisyLook, draws: int) -> None:
        self._states.append([new_row(self._setting, look.state, action, draws) for action in look.actions])

    def _price(self) -> float:
        return max(_STATE_PRICE, float(self._versions.counts.sum()))

    def mend(self, failure: Look) -> None:
        assert isinstance(failure, NoisyLook)
        draws = draws_to_explain(self._versions, failure)
        if draws is not None and draws.sum() <= self._price():
            draw_more(self._setting, self._chosen, draws)
        else:
            self._store(failure, 8 * max(measured.count for measured in failure.measured))

    def sharpen(self, error: float, visited: Sequence[NoisyLook]) -> bool:
        start = self._setting.starts.mean
        if self._versions.sampling_error(start) <= error:
            return False
        draws = self._versions.draws_for(start, 0.9 * error)
        stored = [rows[0].state for rows in self._states]
        fresh = [look for look in visited if not any(look.state is state for state in stored)]
        if (look := worth_a_new_row(self._versions, start, fresh, draws, self._price())) is None:
            draw_more(self._setting, self._chosen, draws)
        else:
            self._wanted.append(len(self._states))
            self._store(look, int(np.median(self._versions.counts)))
        return True

    def is_pinned(self) -> bool:
        return self._versions.rank == self._setting.task.dimension
