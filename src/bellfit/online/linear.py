"""LSVI-UCB (Jin, Yang, Wang and Jordan, 2020) and its randomised form (Osband, Van Roy and Wen, 2016).

    G_h = lambda I + sum phi phi';   w_h = G_h^-1 sum phi (r + V_{h+1}(s'));   Q_h = phi . w_h + beta |phi|_{G_h^-1}

Transitions are merged by their features, and G^-1 and the widths get rank-one updates. So on a finite state space an
episode costs the same however many came before.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bellfit.approx.protocol import QFunction
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_number
from bellfit.base.errors import InputError, LimitError
from bellfit.online import linear_kernels as kernels
from bellfit.online.protocol import Task
from bellfit.online.scale import RewardScale
from bellfit.simulators.collect import Decision
from bellfit.simulators.protocols import Outcome

MAX_BYTES = 4 << 30
_NO_NOISE = np.zeros(0)


@dataclass(frozen=True, kw_only=True)
class LSVI:
    """Least-squares value iteration with a bonus, or with noise. The defaults carry no guarantee; `theory` has one.

    Args:
        randomised: draw the weights around the fit, and add no bonus.
        flat, spread: beta is `flat` times the range of a step's reward, plus `spread` times the residuals' deviation.
        ridge: lambda. By default it is small beside the first features, and what the data do not span is optimistic.
        rewards: the least and the greatest reward of a step. By default they are learned.
        stationary: share the data of all steps. Right only where neither features nor dynamics depend on the step.
    """

    randomised: bool = False
    flat: float = 0.05
    spread: float = 0.5
    ridge: float | None = None
    rewards: tuple[float, float] | None = None
    stationary: bool = False

    takes_features: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return "rlsvi" if self.randomised else "lsvi-ucb"

    def __post_init__(self) -> None:
        check_number("flat", self.flat, least=0)
        check_number("spread", self.spread, least=0)
        if self.ridge is not None:
            check_number("ridge", self.ridge, least=1e-12)

    @classmethod
    def theory(
        cls, *, dimension: int, horizon: int, episodes: int, rewards: tuple[float, float], delta: float = 0.05
    ) -> "LSVI":
        """Return lambda = 1 and beta = d H sqrt(log(2 d T / delta)), where T counts steps. Features need norms up to 1.

        The theorem puts an unnamed constant before beta, which is taken to be 1.
        """
        flat = dimension * horizon * math.sqrt(math.log(2 * dimension * horizon * episodes / delta))
        return cls(flat=flat, spread=0, ridge=1, rewards=rewards)

    def learner(self, task: Task, rng: np.random.Generator) -> "LinearLearner":
        return LinearLearner(task, rng, self)


def _doubled(array: Any) -> Any:
    return np.concatenate([array, np.zeros_like(array)])


class _Regression:
    """The distinct features and transitions of one step."""

    def __init__(self, shape: tuple[int, ...], actions: int, ridge: float) -> None:
        groups, dimension = (actions if shape[0] == 1 else 1), shape[1]
        self.points, self.widths = np.zeros((4, *shape)), np.zeros((4, actions))
        self.inverses = np.tile(np.eye(dimension) / ridge, (groups, 1, 1))
        self.edges, self.sums = np.zeros((4, 3), np.int64), np.zeros((4, 3))
        self.point_numbers: dict[bytes, int] = {}
        self.edge_numbers: dict[tuple[int, int, int], int] = {}

    def point(self, features: Floats) -> int:
        known = len(self.point_numbers)
        point = self.point_numbers.setdefault(features.tobytes(), known)
        if point == known:
            if point == len(self.points):
                self.points, self.widths = _doubled(self.points), _doubled(self.widths)
            self.points[point] = features
            kernels.measure(self.points, self.widths, self.inverses, point)
        return point

    def add(self, transition: tuple[int, int, int], reward: float) -> None:
        known = len(self.edge_numbers)
        edge = self.edge_numbers.setdefault(transition, known)
        if edge == known:
            if edge == len(self.edges):
                self.edges, self.sums = _doubled(self.edges), _doubled(self.sums)
            self.edges[edge] = transition
        count = len(self.point_numbers)
        kernels.record(self.points, self.widths, self.inverses, self.edges, self.sums, count, edge, reward)


class LinearLearner:
    def __init__(self, task: Task, rng: np.random.Generator, settings: LSVI) -> None:
        self._task, self._rng, self._settings = task, rng, settings
        self._features = task.features or task.observations.one_hot()
        self._scale = RewardScale(task.horizon, settings.rewards)
        self._layers: list[_Regression] = []
        self._shape: tuple[int, ...] = ()
        self._terms = np.zeros((task.horizon, 4))
        self._point = self._bytes = 0

    def plan(self, episode: int) -> None:
        self._coins = self._rng.random(self._task.horizon).tolist()
        if self._layers:
            self._solve(explore=True)

    def _solve(self, explore: bool) -> None:
        settings, scale, terms = self._settings, self._scale, self._terms
        left = np.arange(self._task.horizon, 0, -1)
        terms[:, kernels.FLOOR], terms[:, kernels.CEILING] = (
            np.polyval(scale.floor(), left),
            np.polyval(scale.ceiling(), left),
        )
        terms[:, kernels.BONUS] = settings.flat * scale.span if explore else 0
        # Ridge pulls what the data do not span towards 0. This moves that to a value of our choice.
        unspanned = terms[:, kernels.CEILING] if not settings.randomised else max(scale.high, 0) * left
        unspanned = unspanned if explore else terms[:, kernels.FLOOR]
        terms[:, kernels.PRIOR] = 0 if settings.ridge else self._ridge / self._squared_norm * unspanned
        prior_noise = self._ridge * self._task.horizon * scale.span / math.sqrt(self._squared_norm)
        values = noise = _NO_NOISE
        for step in reversed(range(self._task.horizon)):
            layer = self._layers[step]
            count, edges = len(layer.point_numbers), len(layer.edge_numbers)
            if explore and settings.randomised:
                noise = self._rng.standard_normal(count * self._task.actions + self._weights[step].size)
                noise[count * self._task.actions :] *= prior_noise
            if step + 1 == self._task.horizon:
                values = np.zeros(count)
            data = (layer.points, layer.widths[:count], layer.inverses, layer.edges[:edges], layer.sums)
            spread = float(settings.spread * explore)
            values = kernels.fit(*data, values, self._ridge, spread, noise, self._weights[step], terms[step])

    def start(self, observation: Any) -> None:
        self._point = self._locate(observation, 0)

    def act(self, step: int) -> int:
        layer, coin = self._layers[step], self._coins[step]
        return kernels.choose(layer.points, layer.widths, self._weights[step], self._terms[step], self._point, coin)

    def learn(self, step: int, action: int, outcome: Outcome) -> None:
        point, last = self._point, step + 1 == self._task.horizon
        if self._settings.stationary and not outcome.terminated:
            self._point = self._locate(outcome.observation, step if last else step + 1)
        else:
            self._point = -1 if outcome.terminated or outcome.truncated else self._locate(outcome.observation, step + 1)
        self._layers[step].add((point, action, self._point), outcome.reward)
        self._scale.see(outcome.reward, outcome.terminated and not last)

    def function(self, decisions: Sequence[Decision]) -> QFunction:
        """Return a copy of the choices without optimism on the states seen, since a policy file holds no code."""
        self._solve(explore=False)
        self._coins = [0.0] * self._task.horizon

        def choose(observation: Any, step: int) -> int:
            self._point = self._locate(observation, step)
            return self.act(step)

        return self._task.observations.imitate(choose, decisions, self._rng)

    def _locate(self, observation: Any, step: int) -> int:
        returned = self._features(observation, step)
        try:
            features = np.asarray(returned, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"features returned {returned!r:.80} at step {step}. It must return numbers.") from error
        if not self._layers:
            self._begin(features)
        if features.shape != self._shape:
            raise InputError(
                f"features returned shape {features.shape} at step {step}, after {self._shape}. Keep one shape."
            )
        layer = self._layers[step]
        known = len(layer.point_numbers)
        point = layer.point(features)
        if point == known:
            if not np.isfinite(features).all():
                raise InputError(f"features returned NaN or infinity at step {step}, for {observation!r:.80}.")
            self._charge(3 * features.nbytes)  # The row, its key, and the room to grow.
        return point

    def _begin(self, features: Floats) -> None:
        actions, horizon = self._task.actions, self._task.horizon
        if not features.size or not (features.ndim == 1 or (features.ndim == 2 and len(features) == actions)):
            raise InputError(
                f"features returned shape {features.shape}. Return one vector, or {actions} of them: one an action."
            )
        self._shape, rows = features.shape, np.atleast_2d(features)
        groups, dimension = (actions if len(rows) == 1 else 1), rows.shape[1]
        separate = 1 if self._settings.stationary else horizon
        self._charge(8 * groups * dimension * (separate * dimension + horizon))
        self._squared_norm = float((rows**2).sum(axis=1).max()) or 1.0
        # The unspanned is worth about 3 H spans, so this leaves it a tenth of a span once it has been tried.
        self._ridge = float(self._settings.ridge or self._squared_norm / (30 * horizon))
        self._layers = [_Regression(rows.shape, actions, self._ridge) for _ in range(separate)] * (horizon // separate)
        self._weights = np.zeros((horizon, groups, dimension))

    def _charge(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise LimitError(
                f"{self._shape[-1]:,} features over {self._task.horizon:,} steps need over {MAX_BYTES >> 30} GB. "
                "Use fewer features, a shorter horizon or fewer episodes."
            )
