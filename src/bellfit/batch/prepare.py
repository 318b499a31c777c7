"""The corrections of a log's ends, made once for everything that is fitted to it."""

from functools import partial

from bellfit.batch.adjustment import settle_adjustment
from bellfit.batch.censoring import correct_censoring
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.time_limit import with_clock


def prepare(data: Dataset) -> Dataset:
    """Settle what the adjusting columns do, and correct the ends."""
    return settle_adjustment(data).transformed(partial(correct_ends, data.first.time_limit))


def correct_ends(time_limit: int | None, log: Log) -> Log:
    """Count the steps where the ends show a time limit, and weigh the rows for censoring."""
    return correct_censoring(log if time_limit is None else with_clock(log, time_limit))
