"""A prepared log as a learner should see it: the state columns alone."""

from dataclasses import replace

from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log


def for_learning(data: Dataset) -> Dataset:
    log = data.first
    # Where only a time limit ends episodes, every policy collects equally many rewards, so their mean changes no
    # choice. A fit without the clock has less to lose at each end once it is taken out.
    ends_only_at_limit = log.time_limit is not None and not log.terminated[log.step < log.time_limit - 1].any()
    level = float(log.reward.mean()) if ends_only_at_limit else 0.0
    return data.transformed(lambda part: _observed(part, level))


def _observed(log: Log, level: float) -> Log:
    return replace(log.observed, reward=log.reward - level)
