"""LSVI-UCB (Jin, Yang, Wang and Jordan, 2020) and its randomised form (Osband, Van Roy and Wen, 2016).

    G_h = lambda I + sum phi phi';   w_h = G_h^-1 sum phi (r + V_{h+1}(s'));   Q_h = phi . w_h + beta |phi|_{G_h^-1}

Transitions are merged by their features, and G^-1 and the widths get rank-one updates. So on a finite state space an
episode costs the same however many came before.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bellfit.approx.protocol import QFunction
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_number
from bellfit.base.errors import InputError, LimitError
from bellfit.online import linear_kernels as kernels
from bellfit.online.protocol import MAX_BYTES, Task
from bellfit.online.scale import RewardScale
from bellfit.simulators.collect import Decision
from bellfit.simulators.protocols import Outcome

_FIRST_SCOUT = 30  # Until then the bonus explores enough, and everything is little tried.
_LITTLE_TRIED = 10
_SCOUT_FACTOR = 1000  # A scout acts as if rewards could be this many times larger.
_NOTHING: Floats = np.zeros(0)


@dataclass(frozen=True, kw_only=True)
class LSVI:
    """Least-squares value iteration with a bonus, or with noise. The defaults carry no guarantee; `theory` has one.

    Args:
        randomised: draw the weights around the fit, and add no bonus.
        flat, spread: beta is `flat` times the range of a step's reward, plus `spread` times the residuals' deviation.
        ridge: lambda. By default it is small beside the first features, and what the data do not span is optimistic.
        rewards: the least and the greatest reward of a step. By default they are learned.
        stationary: whether to share the data of all steps, which is right if the dynamics do not depend on the step.
            By default they are shared only while that predicts rewards and next states clearly better.
        scouting: where moves are random and some action is little tried, spend a few early episodes on exploring alone.
            Otherwise one unlucky try and a small sure reward can hide a large one for good.
    """

    randomised: bool = False
    flat: float = 0.05
    spread: float = 0.5
    ridge: float | None = None
    rewards: tuple[float, float] | None = None
    stationary: bool | None = None
    scouting: bool = True

    takes_features: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return "rlsvi" if self.randomised else "lsvi-ucb"

    def __post_init__(self) -> None:
        check_number("flat", self.flat, minimum=0)
        check_number("spread", self.spread, minimum=0)
        if self.ridge is not None:
            check_number("ridge", self.ridge, minimum=1e-12)

    @classmethod
    def theory(
        cls, *, dimension: int, horizon: int, episodes: int, rewards: tuple[float, float], delta: float = 0.05
    ) -> "LSVI":
        """Return lambda = 1 and beta = d H sqrt(log(2 d T / delta)), where T counts steps. Features need norms up to 1.

        The theorem puts an unnamed constant before beta, which is taken to be 1.
        """
        flat = dimension * horizon * math.sqrt(math.log(2 * dimension * horizon * episodes / delta))
        return cls(flat=flat, spread=0, ridge=1, rewards=rewards, stationary=False, scouting=False)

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
        self.moments = np.zeros((groups, dimension))
        self.is_stochastic = False  # whether some point and action have led to two places
        self._pairs: set[tuple[int, int]] = set()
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

    def add(self, transition: tuple[int, int, int], reward: float, probe: float) -> tuple[float, float]:
        known = len(self.edge_numbers)
        edge = self.edge_numbers.setdefault(transition, known)
        if edge == known:
            if edge == len(self.edges):
                self.edges, self.sums = _doubled(self.edges), _doubled(self.sums)
            self.edges[edge] = transition
            self.is_stochastic |= transition[:2] in self._pairs
            self._pairs.add(transition[:2])
        data = (self.points, self.widths, self.inverses, self.edges, self.sums, len(self.point_numbers))
        return kernels.record(*data, edge, reward, probe, self.moments)


class _Contest:
    """Whether the steps' shared regression predicts clearly better than their own ones."""

    def __init__(self) -> None:
        self._gain = self._squares = self._error = 0.0

    def add(self, own_error: float, shared_error: float, weight: float) -> None:
        gain = weight * (own_error**2 - shared_error**2)
        self._gain += gain
        self._squares += gain**2
        # The constant keeps deterministic worlds apart: sharing has no noise to average there, and may hide a prize.
        self._error += weight * (shared_error**2 + 0.01)

    @property
    def favours_sharing(self) -> bool:
        return self._gain > max(1.5 * math.sqrt(self._squares), 0.05 * self._error)


class LinearLearner:
    """It keeps one view of the data, or two while it is open which is better: a regression a step, and a shared one."""

    def __init__(self, task: Task, rng: np.random.Generator, settings: LSVI) -> None:
        self._task, self._rng, self._settings = task, rng, settings
        self._features = task.features or task.observations.one_hot()
        self._scale, self._contest = RewardScale(task.horizon, settings.rewards), _Contest()
        self._views: list[list[_Regression]] = []
        self._shared: list[_Regression] = []
        self._points: list[int] = []  # the present state's number in each view
        self._shape: tuple[int, ...] = ()
        self._terms = np.zeros((task.horizon, 4))
        self._view = self._bytes = 0

    def plan(self, episode: int) -> None:
        self._coins = self._rng.random(self._task.horizon).tolist()
        scouts = self._settings.scouting and episode >= _FIRST_SCOUT and self._task.may_scout(episode)
        scouts = scouts and any(layer.is_stochastic for layer in self._views[0])
        scouts = scouts and any(layer.widths.max() > 1 / _LITTLE_TRIED for layer in self._shared[:1] or self._views[0])
        self._solve(self._scale.widened(_SCOUT_FACTOR) if scouts else self._scale, explore=True)

    def _solve(self, scale: RewardScale, *, explore: bool) -> None:
        settings, terms = self._settings, self._terms
        self._view = int(self._contest.favours_sharing)
        left = np.arange(self._task.horizon, 0, -1)
        for column, (slope, base) in ((kernels.FLOOR, scale.floor()), (kernels.CEILING, scale.ceiling())):
            terms[:, column] = slope * left + base
        terms[:, kernels.BONUS] = settings.flat * scale.span if explore else 0
        # Ridge pulls what the data do not span towards 0. This moves that to a value of our choice.
        unspanned = scale.high * left if settings.randomised else terms[:, kernels.CEILING]
        unspanned = unspanned if explore else terms[:, kernels.FLOOR]
        terms[:, kernels.PRIOR] = 0 if settings.ridge else self._ridge / self._norm**2 * unspanned
        prior_noise = self._ridge * self._task.horizon * scale.span / self._norm
        layers, spread, noise = self._views[self._view], float(settings.spread * explore), _NOTHING
        values = _NOTHING
        for step, layer in reversed(list(enumerate(layers))):
            count, edges = len(layer.point_numbers), len(layer.edge_numbers)
            if explore and settings.randomised:
                noise = self._rng.standard_normal(count * self._task.actions + self._weights[step].size)
                noise[count * self._task.actions :] *= prior_noise
            data = (layer.points, layer.widths[:count], layer.inverses, layer.edges[:edges], layer.sums)
            values = kernels.fit(*data, values, self._ridge, spread, noise, self._weights[step], terms[step])

    def start(self, observation: Any) -> None:
        self._locate(observation, 0)

    def act(self, step: int) -> int:
        layer, point = self._views[self._view][step], self._points[self._view]
        return kernels.choose(
            layer.points, layer.widths, self._weights[step], self._terms[step], point, self._coins[step]
        )

    def learn(self, step: int, action: int, outcome: Outcome) -> None:
        points, last = self._points, step + 1 == self._task.horizon
        self._scale.see(outcome.reward, outcome.terminated and not last)
        # What the views compete to predict: the reward, and a random function of the next state.
        probe = (outcome.reward - self._scale.low) / self._scale.span
        if outcome.terminated or outcome.truncated:
            self._points = [-1] * len(points)
        else:
            probe += float(np.vdot(self._locate(outcome.observation, step + 1), self._direction))
        cut_short, errors = outcome.truncated and not (outcome.terminated or last), []
        for layers, point, following in zip(self._views, points, self._points, strict=True):
            if not (cut_short and layers is self._shared):  # Running out of time is no property of a state.
                errors.append(layers[step].add((point, action, following), outcome.reward, probe))
        if len(errors) == 2 and not last:
            self._contest.add(errors[0][0], errors[1][0], errors[0][1])

    def function(self, decisions: Sequence[Decision]) -> QFunction:
        """Return a copy of the choices without optimism on the states seen, since a policy file holds no code."""
        self._solve(self._scale, explore=False)
        self._coins = [0.0] * self._task.horizon

        def choose(observation: Any, step: int) -> int:
            self._locate(observation, step)
            return self.act(step)

        return self._task.observations.imitate(choose, decisions, self._rng)

    def _locate(self, observation: Any, step: int) -> Floats:
        returned = self._features(observation, step)
        try:
            features = np.asarray(returned, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"features returned {returned!r:.80} at step {step}. It must return numbers.") from error
        if not self._views:
            self._begin(features)
        if features.shape != self._shape:
            raise InputError(
                f"features returned shape {features.shape} at step {step}, after {self._shape}. Keep one shape."
            )
        known = len(self._views[0][step].point_numbers)
        self._points = [layers[step].point(features) for layers in self._views]
        if self._shared:  # Its two regressions must number the points alike.
            self._shared[0 if step + 1 == self._task.horizon else -1].point(features)
        if self._points[0] == known:
            if not np.isfinite(features).all():
                raise InputError(f"features returned NaN or infinity at step {step}, for {observation!r:.80}.")
            self._charge(9 * features.nbytes)  # The row, its key and the room to grow, in up to three places.
        return features

    def _begin(self, features: Floats) -> None:
        actions, horizon = self._task.actions, self._task.horizon
        if not features.size or not (features.ndim == 1 or (features.ndim == 2 and len(features) == actions)):
            raise InputError(
                f"features returned shape {features.shape}. Return one vector, or {actions} of them: one an action."
            )
        self._shape, rows = features.shape, np.atleast_2d(features)
        groups, dimension = (actions if len(rows) == 1 else 1), rows.shape[1]
        stationary = self._settings.stationary if horizon > 2 else False
        self._charge(8 * groups * dimension * ((2 + horizon * (not stationary)) * dimension + horizon))
        self._norm = float(np.linalg.norm(rows, axis=1).max()) or 1.0
        # The unspanned is worth about 3 H spans, so this leaves it a tenth of a span once it has been tried.
        self._ridge = float(self._settings.ridge or self._norm**2 / (30 * horizon))
        regression = partial(_Regression, rows.shape, actions, self._ridge)
        if not stationary:
            self._views.append([regression() for _ in range(horizon)])
        if stationary is not False:  # The last step shows no next state, so it is never shared.
            self._shared = [regression()] * (horizon - 1) + [regression()]
            self._views.append(self._shared)
        self._weights = np.zeros((horizon, groups, dimension))
        self._direction = self._rng.standard_normal(self._shape) / (self._norm * math.sqrt(len(rows)))

    def _charge(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise LimitError(
                f"{self._shape[-1]:,} features over {self._task.horizon:,} steps need over {MAX_BYTES >> 30} GB. "
                "Use fewer features, a shorter horizon or fewer episodes."
            )
