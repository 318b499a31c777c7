"""The features that the estimator's growth finds for one step's rewards, as features for a learner."""

from dataclasses import replace

import numpy as np

from bellfit.approx.ramps import RampMap
from bellfit.base.arrays import Floats
from bellfit.logs.dataset import InMemory
from bellfit.ope.lstd.actions import ActionFactors
from bellfit.ope.lstd.basis import Factor
from bellfit.ope.lstd.blocks import Blocks, blocks_of
from bellfit.ope.lstd.columns import Category, Column
from bellfit.ope.lstd.growth import Growth
from bellfit.ope.problem import PolicyLog
from bellfit.ope.settings import SETTINGS
from bellfit.ope.structure import LogStructure

Ramp = tuple[int, float, float, float]


def grown_features(structure: LogStructure, rng: np.random.Generator, *, all_slopes: bool) -> RampMap:
    """Start from a slope in each column, or from none. A policy cannot read derived columns, so they stay out."""
    log = structure.log
    own = tuple(column for column in structure.inputs.columns if column.source < len(log.schema.columns))
    inputs = replace(structure.inputs, columns=own, fixed_effects=())
    uniform = np.full((len(log.states), len(log.actions)), 1 / len(log.actions))
    factors = ActionFactors.of(log, uniform, sees_agreement=False)
    blocks = blocks_of(inputs, factors, 0.0, PolicyLog(log, log, uniform))
    growth = Growth(inputs, factors, rng)
    initial = growth.initial_basis(log.transitions if all_slopes else 0)
    basis = growth.for_values(Blocks(InMemory(), [blocks], blocks[0]), initial)

    products = {
        tuple(sorted({ramp for factor in term.factors if (ramp := _ramp(own[factor.column], factor, log.states))}))
        for term in basis.terms
        if term.by_level is None
    }
    ramps = sorted({ramp for product in products for ramp in product})
    terms = np.zeros((len(products), SETTINGS.max_factors), np.int64)
    for picks, product in zip(terms, sorted(products), strict=True):
        picks[: len(product)] = [ramps.index(ramp) + 1 for ramp in product]
    column, start, end, if_empty = np.reshape(ramps, (-1, 4)).T
    return RampMap(column.astype(np.int64), start, end, if_empty, terms)


def _ramp(column: Column, factor: Factor, states: Floats) -> Ramp | None:
    """Return the ramp that the factor is, up to its scale and a constant, or None if it is flat."""
    cells = states[:, column.source]
    cells = np.append(cells[~np.isnan(cells)], np.nan)
    values = factor.values[column.bins(cells)]
    if not np.ptp(values):
        return None
    values = (values - values.min()) / np.ptp(values)
    lowest = cells[:-1][values[:-1] == 0]
    highest = cells[:-1][values[:-1] == 1]
    if not (len(highest) and len(lowest)):  # It tells only the empty cells from the others.
        return column.source, np.inf, np.inf, 1.0
    if isinstance(column, Category):
        return column.source, highest[0], highest[0], values[-1]
    if highest[0] > lowest[0]:
        return column.source, lowest.max(), highest.min(), values[-1]
    return column.source, lowest.min(), highest.max(), values[-1]
