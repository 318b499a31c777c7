"""The learner that keeps within limits, by putting a price on each cost (Altman, 1999).

The policy is greedy for q(reward) - sum price * q(cost). Each price is the least at which the upper end of the
cost's interval is within its limit, so the budget goes to those who gain most for what they cost.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.approx.protocol import QFunction
from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress, silent
from bellfit.learning.folds import Folds
from bellfit.learning.last_backup import LastBackup, one_step
from bellfit.learning.learner import Learned, Learner, Spending
from bellfit.learning.limits import Limit
from bellfit.learning.scores import Occupancy
from bellfit.learning.settings import SETTINGS
from bellfit.learning.trees import Trees
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.ope.choice import Automatic
from bellfit.ope.estimate import Estimate, Nuisances
from bellfit.ope.interval import Interval, Uncertainty
from bellfit.ope.problem import Problem
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy
from bellfit.policies.targets import LearnedTarget
from bellfit.tables.table import shown

_ROUNDING = 1e-9
_DEAREST = 1 - 1e-4  # on the scale from 0 to 1, on which prices are sought


class _Account:
    """What policies spend of one limit."""

    def __init__(self, limit: Limit, structure: LogStructure, rng: np.random.Generator) -> None:
        self.limit = limit
        self.structure = structure.changed(limit.as_reward, models=False)
        self._seed = rng.integers(2**32)  # Every policy gets the same draws, so that spending falls with the price.

    def estimate(self, policy: Policy) -> Estimate:
        problem = Problem(self.structure, LearnedTarget(policy))
        return Automatic().estimate(problem, np.random.default_rng(self._seed))

    def spend(self, estimate: Estimate) -> Interval:
        """Allow for noise and for the fit's error. A policy that leaves the log is refused when it is scored."""
        data = self.structure.data
        decisions = sum(data.store.map(_total_weight, estimate.nuisances))
        reach = Uncertainty.of(estimate, self.structure.bounds).half_width(SETTINGS.limit_level)
        return Interval(*(self.limit.spend(estimate.value + side * reach, decisions) for side in (0, -1, 1)))

    def excess(self, policy: Policy) -> float:
        return (self.spend(self.estimate(policy)).high or 0.0) - self.limit.most

    def values(self, policy: Policy, learner: Learner, rng: np.random.Generator) -> QFunction:
        """Fit the cost's q under this policy, on the first part."""
        structure = self.structure
        v = structure.data.fetch(self.estimate(policy).nuisances[0]).v
        regression = one_step(structure.log, structure.log.bellman_targets(v, structure.gamma))
        return learner.fit(LogStructure(Dataset.of(regression), 0.0, rng), rng, silent).policy.function


def _total_weight(fit: Nuisances) -> float:
    return float(fit.weights.sum())


@dataclass(frozen=True, eq=False)
class _Market:
    """The greedy policies at prices near those that the backup was fitted with."""

    backup: LastBackup
    fitted_prices: Floats
    costs: list[QFunction]

    def at(self, prices: Floats) -> LastBackup:
        policy = self.backup.policy
        parts = (policy.function, *self.costs)
        function = BlendFunction(parts, np.append(1.0, self.fitted_prices - prices))
        values = BlendFunction(parts, np.append(1.0, self.fitted_prices))
        offset = np.einsum("c,cpa->pa", self.fitted_prices - prices, self.cost_values)
        return self.backup.shifted(replace(policy, function=function, values=values), offset)

    @cached_property
    def cost_values(self) -> Floats:
        return np.array([cost(self.backup.source.states) for cost in self.costs])

    def price(self, index: int, place: float) -> float:
        """Stretch a place from 0 to 1 over all prices. Halfway, a typical gain just pays for a typical cost."""
        gain, cost = (np.ptp(q, axis=1).mean() or 1.0 for q in (self.backup.q, self.cost_values[index]))
        return float((self.fitted_prices[index] or gain / cost) * place / (1 - place))


@dataclass(frozen=True)
class Budgeted:
    inner: Learner
    of_costs: Learner
    limits: tuple[Limit, ...]
    depth: int | None  # where the policy is to be a tree

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        accounts = [_Account(limit, structure, rng) for limit in self.limits]
        learned = self.inner.fit(structure, rng, progress)
        assert learned.backup is not None
        shaped = partial(self._shaped, structure, rng)
        prices: Floats = np.zeros(len(accounts))
        backup = learned.backup
        curves: list[Floats | None] = [None] * len(accounts)
        is_free = all(account.excess(shaped(backup)) <= 0 for account in accounts)
        # Over many steps a price also changes what follows, so the values are fitted again at the first prices found.
        for done in range(0 if is_free else 1 + (not structure.log.terminated.all())):
            progress("keeping to the budget", done, 2)
            if done:
                learned = self.inner.fit(structure.changed(partial(_charged, self.limits, prices)), rng, progress)
            assert learned.backup is not None
            costs = [account.values(learned.policy, self.of_costs, rng) for account in accounts]
            market = _Market(learned.backup, prices, costs)
            prices = _clearing_prices(market, accounts, shaped)
            backup = market.at(prices)
            curves = [_curve(market, prices, index, account) for index, account in enumerate(accounts)]
        policy = shaped(backup)
        spends = [account.spend(account.estimate(policy)) for account in accounts]
        for limit, spend in zip(self.limits, spends, strict=True):
            _refuse_if_unmet(limit, spend)
        spending = tuple(map(Spending, self.limits, spends, prices.tolist(), curves))
        return Learned(backup.policy, learned.trials, backup, spending=spending)

    def _shaped(self, structure: LogStructure, rng: np.random.Generator, backup: LastBackup) -> Policy:
        if self.depth is None:
            return backup.policy
        return Trees(Folds(structure, backup, 0, rng), priced=True).fitted(self.depth).policy


def _charged(limits: tuple[Limit, ...], prices: Floats, log: Log) -> Log:
    return replace(log, reward=log.reward - prices @ [limit.costs(log) for limit in limits])


def _clearing_prices(market: _Market, accounts: list[_Account], shaped: Callable[[LastBackup], Policy]) -> Floats:
    """Settle one price at a time. The last sweep only raises them, until every limit holds."""
    prices = market.fitted_prices.copy()

    def excess(index: int, place: float) -> float:
        prices[index] = market.price(index, place)
        return accounts[index].excess(shaped(market.at(prices)))

    places = np.zeros(len(accounts))
    for sweep in range(1 if len(accounts) == 1 else SETTINGS.price_sweeps):
        for index in range(len(accounts)):
            places[index] = _least_place(partial(excess, index), places[index] if sweep > 1 else 0.0)
            prices[index] = market.price(index, places[index])
    return prices


def _least_place(excess: Callable[[float], float], low: float) -> float:
    """Return the least place from `low` on that is found to have no excess, or else the dearest."""
    from scipy.optimize import brentq

    known: dict[float, float] = {}

    def remembered(place: float) -> float:
        if place not in known:
            known[place] = excess(place)
        return known[place]

    if remembered(low) > 0 >= remembered(_DEAREST):
        brentq(remembered, low, _DEAREST, xtol=SETTINGS.price_tolerance, maxiter=SETTINGS.price_steps, disp=False)
    return min((place for place, over in known.items() if over <= 0), default=_DEAREST)


def _refuse_if_unmet(limit: Limit, spend: Interval) -> None:
    assert spend.estimate is not None
    if spend.estimate > limit.most + _ROUNDING * (1 + abs(limit.most)):
        raise InputError(
            f"No policy that the log supports keeps {shown(limit.name)} to {limit.most:g}. The least that it can "
            f"reach is about {spend.estimate:.3g}. Raise the limit to {spend.high:.3g} or more."
        )


def _curve(market: _Market, prices: Floats, index: int, account: _Account) -> Floats:
    """Return (prices, 2): by the fitted values, how much more each other price spends and earns than the chosen one."""
    occupancy = Occupancy(account.structure)
    point = account.structure.log.point
    chosen = market.at(prices).choices[point]
    rewards = market.at(0 * prices).q
    curve = []
    for place in np.linspace(_DEAREST, 0, SETTINGS.curve_prices):
        choices = market.at(np.where(np.arange(len(prices)) == index, market.price(index, place), prices)).choices
        visits = occupancy.of(choices)
        more, gain = (
            visits @ (q[point, choices[point]] - q[point, chosen]) for q in (market.cost_values[index], rewards)
        )
        curve.append([account.limit.spend(float(more), visits.sum()) - account.limit.spend(0, 1), gain])
    return np.array(curve)
