"""Dates and identifiers that a table holds in another role: a week as the step, a store as the episode or as a number.

Where the rows show that one confounds, a copy of it joins the adjusting columns. Most such columns are just what they
seem, so the tests are strict.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from bellfit.approx.sample import Sample
from bellfit.approx.support import Support
from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.statistics import within_level_score
from bellfit.batch.level_tests import (
    BINS,
    MAX_LEVELS,
    SCORE,
    Residuals,
    is_set_once,
    level_codes,
    quantile_edges,
    repeats,
    spline_pieces,
)
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.rows import counted_steps
from bellfit.logs.sampling import subsample
from bellfit.logs.schema import StateColumn

_SCORE = 4.0
_MIN_CODES = 20  # A fit can follow fewer values of a number one by one.
_MIN_EPISODE_ROWS = 8  # on average. A term for a shorter episode biases the dynamics (Nickell, 1981).
_SHARES = 24  # levels, where episodes are too many for a term each
_MAX_ROWS = 20_000  # that test the step, so that a plain log pays little for it


def with_disguised_columns(data: Dataset) -> Dataset:
    log = data.first
    evidence = _Evidence(log)
    if name := _name_of_steps(data):
        some = subsample(log, _MAX_ROWS, np.random.default_rng(0))
        if (evidence if some is log else _Evidence(some)).is_date(_steps(name, some)[some.point]):
            data = data.transformed(partial(_with_steps, name))
    if log.position is not None:
        data = data.transformed(_with_records) if len(data.parts) == 1 and _records(log).any() else data
    elif evidence.episodes_confound():
        are_few = len(data.parts) == 1 and log.episodes <= MAX_LEVELS
        data = data.transformed(_with_episodes if are_few else partial(_with_shares, evidence.commonest))
    for index, column in enumerate(log.schema.observed.columns):
        if column.kind == "integer" and column.categories is None and evidence.is_identifier(index):
            data = data.transformed(partial(_with_codes, index, np.unique(np.nan_to_num(log.states[:, index]))))
    return data


class _Evidence:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._residuals = Residuals.of(log)
        self.commonest = int(self._residuals.commonest[0])

    @cached_property
    def _unexplained_actions(self) -> Floats:
        """What regions of the state leave of the actions, since straight lines miss a rule with a threshold."""
        log = self._log
        if log.amount is not None:
            return self._residuals.actions
        counts = Support.of(Sample.of(log.observed))(log.observed.states[log.point])
        shares = counts / counts.sum(axis=1, keepdims=True)
        return np.array([(log.action == action) - shares[:, action] for action in self._residuals.commonest])

    def _predicts_action(self, level: Ints) -> bool:
        if not self._residuals.predicts_action(level, _SCORE):
            return False
        return any(within_level_score(level, action) > _SCORE for action in self._unexplained_actions)

    def is_date(self, steps: Floats) -> bool:
        """Whether the step sets the action, phases it in while the reward moves too, or has luck of its own."""
        residuals = self._residuals
        level = level_codes(steps)
        if not repeats(level):
            return False
        if is_set_once(self._log, level):
            return True
        period = level_codes(1.0 * np.searchsorted(quantile_edges(steps, BINS), steps))
        if residuals.predicts_reward(period) and self._predicts_action(period):
            return True
        if not (np.ptp(self._log.reward) and _is_jagged(level, residuals.reward)):
            return False
        return residuals.shared_score(level, residuals.detrended(steps, spline_pieces(level)).reward) > _SCORE

    def episodes_confound(self) -> bool:
        """Whether each half of an episode's actions predicts the other half's rewards.

        A lasting effect of the action explains only one direction, and a reaction to rewards only the other. Where
        episodes are fewer than the rows of each, their terms cost so little that a lasting level of reward is enough.
        """
        log = self._log
        if log.transitions < _MIN_EPISODE_ROWS * log.episodes or log.propensity is not None:
            return False
        is_early = 2 * log.step < np.bincount(log.episode)[log.episode]

        def halves(terms: Floats) -> Floats:
            return np.array([sums(log.episode, terms * half) for half in (is_early, ~is_early)])

        def scores(terms: Floats) -> Floats:
            products = halves(terms) * halves(residuals.reward)[::-1]
            return np.asarray(products.sum(axis=1) / np.maximum(np.linalg.norm(products, axis=1), 1e-300))

        residuals = self._residuals
        if not np.ptp(log.reward) or within_level_score(log.episode, residuals.reward) <= _SCORE:
            return False
        if log.episodes**2 <= log.transitions and scores(residuals.reward)[0] > SCORE:
            return True
        are_linked = any(own.prod() > 0 and np.abs(own).min() > _SCORE / 2 for own in map(scores, residuals.actions))
        return are_linked and self._predicts_action(log.episode)

    def is_identifier(self, index: int) -> bool:
        """Whether whole numbers that stay fixed in an episode go with the action and the reward, but not smoothly."""
        log = self._log
        values = np.nan_to_num(log.states[log.point, index])
        if np.diff(values)[log.step[1:] > 0].any():
            return False
        level = level_codes(values)
        if level.max() < _MIN_CODES or not repeats(level):
            return False

        def confounds(residuals: Residuals) -> bool:
            predicts_action = residuals.predicts_action(level, _SCORE)
            return predicts_action and residuals.shared_score(level, residuals.reward) > _SCORE

        return confounds(self._residuals) and confounds(self._residuals.detrended(values, spline_pieces(level)))


def _is_jagged(level: Ints, terms: Floats) -> bool:
    """Whether most means leave their neighbours by more than noise. Episodes that start alike move smoothly."""
    rows = np.bincount(level)
    variances = np.convolve(np.maximum(sums(level, terms**2) / rows, terms.var()) / rows, [1, 4, 1], "valid")
    return bool(np.median(np.diff(sums(level, terms) / rows, 2) ** 2 - variances) > 0)


def _name_of_steps(data: Dataset) -> str | None:
    """Return the step column, if it holds numbers that no fit sees yet and that every part can tell."""
    log = data.first
    name = log.origin.step
    if log.schema.clock is not None or name in [column.name for column in log.schema.columns]:
        return None
    is_kept = len(data.parts) == 1 and name in log.role_cells.select(pl.selectors.numeric()).columns
    return name if is_kept or log.origin.first_step is not None else None


def _steps(name: str, log: Log) -> Floats:
    steps = log.role_cells[name] if name in log.role_cells else pl.Series(counted_steps(log))
    return steps.cast(pl.Float64).to_numpy()


def _adding(log: Log, column: StateColumn, values: Floats) -> Log:
    return replace(log.adjusted_for(column, values), optional_adjusting=(*log.optional_adjusting, column.name))


def _with_steps(name: str, log: Log) -> Log:
    return _adding(log, StateColumn(name), _steps(name, log))


def _with_levels(log: Log, of_points: Ints, levels: int) -> Log:
    column = StateColumn(f"each {log.origin.keywords.get('episode', 'episode')}", tuple(range(levels)))
    return _adding(log, column, 1.0 * of_points)


def _with_episodes(log: Log) -> Log:
    termed = _with_levels(log, log.point_episode, log.episodes)
    return replace(termed, episode_column=termed.schema.columns[-1].name)


def _records(log: Log) -> Ints:
    """Return the long record of each block."""
    assert log.position is not None
    return np.cumsum(log.position[log.step == 0] == 0) - 1


def _with_records(log: Log) -> Log:
    records = _records(log)
    return _with_levels(log, records[log.point_episode], records.max() + 1)


def _with_shares(action: int, log: Log) -> Log:
    """Episodes that take an action equally often share a term (Mundlak, 1978; Arkhangelsky and Imbens, 2024)."""
    taken = log.action / max(1, len(log.actions) - 1) if log.schema.amounts else 1.0 * (log.action == action)
    shares = sums(log.episode, taken, log.episodes) / np.maximum(np.bincount(log.episode, minlength=log.episodes), 1)
    return _with_levels(log, np.round(shares * _SHARES).astype(int)[log.point_episode], _SHARES + 1)


def _with_codes(index: int, levels: Floats, log: Log) -> Log:
    values = log.states[:, index]
    codes = np.where(np.isin(values, levels), np.searchsorted(levels, values), np.nan)
    column = StateColumn(f"each {log.schema.columns[index].name}", tuple(levels.astype(int).tolist()))
    return _adding(log, column, codes)
