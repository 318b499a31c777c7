"""The learner that keeps within limits, by putting a price on each cost (Altman, 1999).

The policy is greedy for q(reward) - sum price * q(cost). Each price is the least at which the upper end of the
cost's interval is within its limit, so the budget goes to those who gain most for what they cost. The fitted values
forecast what a price would spend, and the estimator checks only the few prices that the forecast picks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.approx.protocol import QFunction
from bellfit.approx.support import eligible_actions
from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress, silent
from bellfit.learning.accounts import ROUNDING, Account, Check, Spending
from bellfit.learning.folds import Folds
from bellfit.learning.last_backup import LastBackup, one_step
from bellfit.learning.learner import Learned, Learner
from bellfit.learning.limits import Limit
from bellfit.learning.scores import Occupancy
from bellfit.learning.settings import SETTINGS
from bellfit.learning.shadow_prices import shadow_prices
from bellfit.learning.trees import Trees
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.ope.choice import Automatic
from bellfit.ope.problem import Problem
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy, greedy
from bellfit.policies.targets import LearnedTarget

_DEAREST = 1 - 1e-4  # on the scale from 0 to 1, on which prices are sought
_SLACK = 0.3  # of the interval's reach. A policy that leaves no more of a limit unspent ends the search.
_CHECKS = (3, 7)  # after which the search ends: if some policy kept to the limits, and if none did
_FITS = 2  # of the reward less the charges, at most
_FAIR_GUESS = 0.4  # of the price that is found. A fit at a price that is further off is made again.
_NEARBY = (0.75, 0.25)  # Over many steps a forecast is fair only at such places: within 3 times the fitted price.
_SLOPES = (0.5, 3.0)  # of the checked spend against the forecast one
_SATURATED = 0.002  # of the forecast's range, within which a higher price saves nothing more


@dataclass(frozen=True, eq=False)
class _Trial:
    """A policy that the estimator has checked."""

    prices: Floats
    backup: LastBackup
    choices: Ints
    checks: list[Check]

    @property
    def excess(self) -> Floats:
        return np.array([check.excess for check in self.checks])

    @property
    def reach(self) -> Floats:
        return np.array([check.rough[2] - check.rough[0] for check in self.checks])

    @property
    def holds(self) -> bool:
        return bool((self.excess <= ROUNDING).all())

    @property
    def is_tight(self) -> bool:
        return self.holds and bool((self.excess >= -_SLACK * self.reach)[self.prices > 0].all())


class _Auditor:
    """Checks policies against the limits."""

    def __init__(
        self, limits: tuple[Limit, ...], structure: LogStructure, depth: int | None, rng: np.random.Generator
    ) -> None:
        self.limits = limits
        self.structure = structure
        self.depth = depth
        self.occupancy = Occupancy(structure)
        self._accounts = [Account(structure, limit.as_reward, models=False) for limit in limits]
        self._rng = rng
        self._seed = rng.integers(2**32)  # Every policy gets the same draws, so that spending falls with the price.

    def shaped(self, backup: LastBackup) -> tuple[Policy, Ints]:
        if self.depth is None:
            return backup.policy, backup.choices
        tree = Trees(Folds(self.structure, backup, 0, self._rng), priced=True).fitted(self.depth)
        return tree.policy, tree.choices

    def tried(self, prices: Floats, backup: LastBackup) -> _Trial:
        policy, choices = self.shaped(backup)
        source = Problem(self.structure, LearnedTarget(policy))
        checks = []
        for limit, account in zip(self.limits, self._accounts, strict=True):
            problem = account.problem(source)
            estimate = Automatic().estimate(problem, np.random.default_rng(self._seed))
            checks.append(Check(limit, account, problem, estimate))
        return _Trial(prices, backup, choices, checks)


@dataclass(frozen=True, eq=False)
class _Market:
    """The greedy policies at prices near those that a backup was fitted with, and forecasts of what they spend."""

    auditor: _Auditor
    base: _Trial
    costs: list[QFunction]  # under the base's policy

    def at(self, prices: Floats) -> LastBackup:
        policy = self.base.backup.policy
        parts = (policy.function, *self.costs)
        function = BlendFunction(parts, np.append(1.0, self.base.prices - prices))
        values = BlendFunction(parts, np.append(1.0, self.base.prices))
        return self.base.backup.shifted(replace(policy, function=function, values=values), self._offset(prices))

    def _offset(self, prices: Floats) -> Floats:
        return np.asarray(np.einsum("c,cpa->pa", self.base.prices - prices, self._cost_values))

    @cached_property
    def _cost_values(self) -> Floats:
        return np.array([cost(self.base.backup.source.states) for cost in self.costs])

    @cached_property
    def _counts(self) -> Floats:
        return self.base.backup.policy.counts(self.base.backup.source.states)

    @cached_property
    def _scales(self) -> Floats:
        """The prices at which a typical gain just pays for a typical cost, or those of the fit."""
        gain, *costs = (np.ptp(q, axis=1).mean() or 1.0 for q in (self.base.backup.q, *self._cost_values))
        return np.where(self.base.prices > 0, self.base.prices, gain / np.array(costs))

    def prices(self, places: Floats) -> Floats:
        """Stretch places from 0 to 1 over all prices."""
        return self._scales * places / (1 - places)

    def choices(self, places: Floats) -> Ints:
        backup = self.base.backup
        if self.auditor.depth is not None:
            return self.auditor.shaped(self.at(self.prices(places)))[1]
        eligible = eligible_actions(self._counts, backup.source.allowed, backup.policy.min_rows)
        return greedy(backup.q + self._offset(self.prices(places)), eligible, self._counts)

    def forecast(self, choices: Ints) -> tuple[Floats, float]:
        """Return how much more than the base these choices spend and earn, by the performance difference lemma."""
        point = self.auditor.structure.log.point
        visits = self.auditor.occupancy.of(choices)
        own, base = choices[point], self.base.choices[point]
        more = (self._cost_values[:, point, own] - self._cost_values[:, point, base]) @ visits
        charged = (self.base.backup.q[point, own] - self.base.backup.q[point, base]) @ visits
        pairs = zip(self.auditor.limits, more.tolist(), strict=True)
        spent = [limit.spend(value, visits.sum()) - limit.spend(0, 1) for limit, value in pairs]
        return np.array(spent), float(charged + self.base.prices @ more)

    def clearing(self, room: Floats) -> Floats:
        """Return the least places whose forecast spends are within `room`. The last sweeps only raise them."""
        places = np.zeros(len(room))
        for sweep in range(1 if len(room) == 1 else SETTINGS.price_sweeps):
            before = places.copy()
            for index in range(len(room)):
                low = places[index] if sweep > 1 else 0.0
                places[index] = _least_place(partial(self._spent, places, index), room[index], low)
            if np.array_equal(places, before):
                break
        return places

    def _spent(self, places: Floats, index: int, place: float) -> float:
        return float(self.forecast(self.choices(_with(places, index, place)))[0][index])

    def marginal(self, places: Floats) -> Floats:
        """Return the prices. The dearest only says to spend the least, so it gives way to the first that does so."""
        sane = places.copy()
        for index in np.flatnonzero(places == _DEAREST).tolist():
            spent = partial(self._spent, places, index)
            least = spent(_DEAREST)
            sane[index] = _least_place(spent, least + _SATURATED * (spent(0.0) - least), 0.0)
        return self.prices(sane)

    def curve(self, places: Floats, index: int) -> Floats:
        """Return (prices, 2): how much more each other price of one limit spends and earns than the chosen one."""
        is_one_step = self.auditor.structure.log.terminated.all()
        ends = (_DEAREST, 0.0) if is_one_step else _NEARBY
        others = np.append(np.linspace(*ends, SETTINGS.curve_prices), places[index])
        forecasts = (self.forecast(self.choices(_with(places, index, place))) for place in others)
        points = np.array([[spent[index], earned] for spent, earned in forecasts])
        return np.unique(points - points[-1], axis=0)


def _with(places: Floats, index: int, place: float) -> Floats:
    return np.where(np.arange(len(places)) == index, place, places)


def _least_place(spent: Callable[[float], float], room: float, low: float) -> float:
    """Return the least place from `low` on that is found to spend within the room, or else the dearest."""
    from scipy.optimize import brentq

    fitting = [_DEAREST]

    @cache
    def excess(place: float) -> float:
        over = spent(place) - room
        if over <= 0:
            fitting.append(place)
        return over

    if excess(low) > 0 >= excess(_DEAREST):
        brentq(excess, low, _DEAREST, xtol=SETTINGS.price_tolerance, maxiter=SETTINGS.price_steps, disp=False)
    return min(fitting)


def _settled(market: _Market) -> tuple[Floats, _Trial]:
    """Anchor the forecast on the last check, and check the prices that it picks, until a policy just keeps within."""
    last = market.base
    last_spent: Floats = np.zeros(len(last.checks))
    slopes: Floats = np.ones(len(last.checks))
    caution = _SLACK / 2
    found: list[tuple[Floats, _Trial]] = []
    for _ in range(_CHECKS[1]):
        places = market.clearing(last_spent - (last.excess + caution * last.reach) / slopes)
        choices = market.choices(places)
        trial = next((one for _, one in found if np.array_equal(one.choices, choices)), None)
        is_new = trial is None
        trial = trial or market.auditor.tried(market.prices(places), market.at(market.prices(places)))
        if is_new:
            found.append((places, trial))
        is_done = len(found) >= _CHECKS[0] or not is_new
        if trial.is_tight or (is_done and any(one.holds for _, one in found)):
            break
        spent = market.forecast(trial.choices)[0]
        is_far = np.abs(spent - last_spent) > trial.reach  # Over a short step the estimator's own jitter would lead.
        ratios = (trial.excess - last.excess) / np.where(is_far, spent - last_spent, 1)
        slopes = np.where(is_far, ratios.clip(*_SLOPES), slopes)
        caution *= 2 if len(found) > 1 and not trial.holds else 1
        last, last_spent = trial, spent
    if holding := [pair for pair in found if pair[1].holds]:
        return max(holding, key=lambda pair: market.forecast(pair[1].choices)[1])
    return min(found, key=lambda pair: float(np.max(pair[1].excess / (last.reach + ROUNDING))))


@dataclass(frozen=True)
class Budgeted:
    inner: Learner
    of_costs: Learner
    limits: tuple[Limit, ...]
    depth: int | None  # where the policy is to be a tree

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        auditor = _Auditor(self.limits, structure, self.depth, rng)
        prices: Floats = np.zeros(len(self.limits))
        # Over many steps a price also changes what follows, so the values are fitted at a guess of it.
        is_one_step = bool(structure.log.terminated.all())
        if not is_one_step:
            prices = shadow_prices(structure, self.limits)
        for done in range(_FITS):
            charged = structure.changed(partial(_charged, self.limits, prices)) if prices.any() else structure
            learned = self.inner.fit(charged, rng, progress)
            assert learned.backup is not None
            progress("keeping to the budget", done, _FITS)
            base = auditor.tried(prices, learned.backup)
            if base.holds and not prices.any():
                return replace(learned, spending=tuple(Spending(check, 0.0, None) for check in base.checks))
            market = self._market(auditor, base, rng)
            places, trial = _settled(market)
            prices = market.marginal(places)
            if is_one_step or np.allclose(base.prices, prices, rtol=_FAIR_GUESS, atol=0):
                break
        for check in trial.checks:
            _refuse_if_unmet(check, len(self.limits) > 1)
        curves = [market.curve(places, index) for index in range(len(places))]
        spending = tuple(map(Spending, trial.checks, prices.tolist(), curves))
        return Learned(trial.backup.policy, learned.trials, trial.backup, spending=spending)

    def _market(self, auditor: _Auditor, base: _Trial, rng: np.random.Generator) -> _Market:
        return _Market(auditor, base, [self._cost_values(check, rng) for check in base.checks])

    def _cost_values(self, check: Check, rng: np.random.Generator) -> QFunction:
        """Fit the cost's q under the checked policy, on the first part."""
        structure = check.account.structure
        v = structure.data.fetch(check.estimate.nuisances[0]).v
        regression = one_step(structure.log, structure.log.bellman_targets(v, structure.gamma))
        return self.of_costs.fit(LogStructure(Dataset.of(regression), 0.0, rng), rng, silent).policy.function


def _charged(limits: tuple[Limit, ...], prices: Floats, log: Log) -> Log:
    return replace(log, reward=log.reward - prices @ [limit.costs(log) for limit in limits])


def _refuse_if_unmet(check: Check, has_others: bool) -> None:
    """A limit that lies inside the least spend's interval may be met, so it gets that policy and a warning."""
    limit = check.limit
    least, low, high = (0.0, 0.0, 0.0) if check.is_costless else check.rough
    if low > limit.most + ROUNDING * (1 + abs(limit.most)):
        raise InputError(
            f"No policy that the log supports keeps {limit.subject} to {limit.most:g}"
            f"{' beside the other limits' * has_others}. The least that it can reach is about {least:.3g}. "
            f"Raise the limit to {high:.3g} or more."
        )
