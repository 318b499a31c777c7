"""The calibration benchmark's logs of other kinds: those that mislead, amounts, long records, time and counts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import unseen

import bellfit
from bellfit.instances.worlds import amounts, budgets, misleading, records
from bellfit.instances.worlds.scenario import usual


@dataclass(frozen=True)
class Case:
    make: Callable
    change: object = None  # a Shift or a Scale, to evaluate in place of the world's proposal
    reference: dict | None = None  # another way to read the same table, whose width this one's is set against
    truth_episodes: int | None = None
    runs: int = 60
    learning_runs: int = 0

    @cached_property
    def world(self):
        return self.make()

    @property
    def policy(self):
        return self.change or self.world.as_function(self.world.proposal)

    def truths(self):
        """Return the true values of the policy and of the logged behaviour."""
        rule = self.world.proposal if self.change is None else lambda state: self.change.changed(usual(state))
        return [self.world.value(one, episodes=self.truth_episodes) for one in (rule, usual)]


def as_state(*columns):
    return {"state": ["traffic", *columns]}


def without(*columns):
    return {"ignore": list(columns)}


def cheap(make, learning_runs=0, **options):
    return Case(make, runs=200, learning_runs=learning_runs, **options)


def costly(make, learning_runs=0, **options):
    return Case(make, runs=100, learning_runs=learning_runs, **options)


MISLEADING = {
    "stores confound": cheap(misleading.Stores, 60, reference=as_state("store_id") | {"categorical": ["store_id"]}),
    "stores confound, with an effect": costly(partial(misleading.Stores, effect=0.3), 20),
    "stores confound slightly": costly(partial(misleading.Stores, lean=0.12), 180),
    "stores confound, 6 rows each": Case(partial(misleading.Stores, stores=700)),
    "stores confound, 2 rows each": costly(partial(misleading.Stores, stores=2000)),
    "stores are alike": cheap(partial(misleading.Stores, confounding=0), reference=without("store_id")),
    "ramp-up": cheap(misleading.RampUp, 60, reference=as_state("date")),
    "dates are alike": cheap(partial(misleading.RampUp, growth=0), reference=without("date")),
    "ramp-up, six steps": costly(misleading.Adoption, 60),
    "dates are alike, six steps": costly(partial(misleading.Adoption, growth=0), reference=without("date")),
    "good weeks": costly(misleading.GoodWeeks, 60),
    "good weeks, five steps": costly(partial(misleading.Seasons, lean=0.5), 20),
    "shared weeks": cheap(misleading.SharedWeeks, 100),
    "12 shared weeks": cheap(partial(misleading.SharedWeeks, weeks=12), 100),
    "shared weeks, uneven": cheap(partial(misleading.SharedWeeks, weeks=30, unevenness=3)),
    "shared weeks, lasting luck": cheap(partial(misleading.SharedWeeks, persistence=0.7)),
    "shared weeks, five steps": costly(misleading.Seasons, 20),
    "weeks are alike": cheap(partial(misleading.SharedWeeks, luck=0), reference=without("date", "store_id")),
    "luck of store and week": cheap(misleading.CrossedLuck, 180),
    "stores as episodes": costly(misleading.Panel, 20),
    "stores as episodes, no effect": costly(partial(misleading.Panel, effect=0), 60),
    "stores as episodes of 12 weeks": costly(partial(misleading.Panel, 250, 12)),
    "fatigue": costly(misleading.Fatigue, 20),
    "fatigue, ten in a row": costly(misleading.Habituation),
    "no fatigue": costly(partial(misleading.Fatigue, wear=0)),
    "two stages": costly(misleading.TwoStage, 20),
    "two stages, 150 people": cheap(partial(misleading.TwoStage, 150), 120),
    "two stages, no propensities": costly(partial(misleading.TwoStage, has_propensities=False), 20),
    "two loggers": cheap(misleading.TwoLoggers, 40),
    "export window": costly(misleading.ExportWindow, 20, truth_episodes=60_000),
    "dropout by action": costly(misleading.Dropout, 20, truth_episodes=60_000),
    "dropout by chance": costly(partial(misleading.Dropout, leaving=0.03), truth_episodes=60_000),
}
SHAPES = {
    "dose": Case(amounts.Dose),
    "dose, shifted by 3": Case(amounts.Dose, bellfit.Shift(3)),
    "dose, shifted by 80": Case(amounts.Dose, bellfit.Shift(80), runs=10),
    "lasting price": Case(amounts.LastingPrice),
    "lasting price, up 5%": Case(amounts.LastingPrice, bellfit.Scale(1.05)),
    "regulator": Case(amounts.Regulator, truth_episodes=60_000),
    "one record of 6,000": Case(records.Plant),
    "60 records of 100": Case(partial(records.Plant, 60, 100)),
    "one record that drifts": Case(partial(records.Plant, drift=0.3)),
    "uneven visits": Case(records.UnevenVisits),
    "counted rows": Case(records.Tallies, truth_episodes=5_000_000, runs=40),
    "mailing": Case(budgets.Mailing),
    "upkeep": Case(budgets.Upkeep),
}
UNSEEN = {
    "big spenders": Case(unseen.BigSpenders, truth_episodes=4_000_000, runs=40),
    "missing tests": Case(unseen.MissingTests, runs=40),
    "battery": Case(unseen.Battery, runs=40),
    "slow delivery": Case(unseen.SlowDelivery, runs=40),
    "auction": Case(unseen.Auction, runs=40),
}
CASES = MISLEADING | SHAPES | UNSEEN
