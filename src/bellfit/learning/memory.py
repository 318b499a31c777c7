"""Logs whose state leaves out something that an episode's earlier rows show."""

from dataclasses import replace

import numpy as np

from bellfit.learning.settings import SETTINGS
from bellfit.logs.history import History, Recollection
from bellfit.logs.log import Log
from bellfit.ope.structure import LogStructure


def summaries_to_try(structure: LogStructure, used: tuple[Recollection, ...]) -> History:
    """Return all summaries of the actions if scoring used some, and likewise of the reward.

    A small trial of a few stages has too few rows for scoring's strict test, so there the previous action is tried.
    """
    summaries = structure.history.summaries
    summary = structure.data.summary
    if not used and summary.longest_episode <= SETTINGS.few_steps and summary.episodes <= SETTINGS.small_trial:
        return History(tuple(one for one in summaries if one.kind == "previous" and not one.of_reward))
    kinds = {one.of_reward for one in used}
    return History(tuple(one for one in summaries if one.of_reward in kinds))


def with_history(history: History, as_state: bool, log: Log) -> Log:
    """Put the summaries between the state and the adjusting columns, as one or the other."""
    schema = log.schema
    place = len(schema.observed.columns)
    added = len(history.columns)
    schema = replace(
        schema,
        columns=(*schema.columns[:place], *history.columns, *schema.columns[place:]),
        clock=schema.clock if schema.clock is None or schema.clock < place else schema.clock + added,
        adjusting=schema.adjusting + (0 if as_state else added),
    )
    states = np.hstack([log.states[:, :place], history.at_points(log), log.states[:, place:]])
    return replace(log, schema=schema, states=states)
