"""The function classes and settings that `learn` tries, sized to the log. The smoothest come first."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bellfit.approx.boosting import Boosted
from bellfit.approx.centred import Centred
from bellfit.approx.features import Polynomial
from bellfit.approx.forest import Forest
from bellfit.approx.linear import Linear
from bellfit.approx.network import Network
from bellfit.approx.protocol import FunctionClass
from bellfit.approx.radial import Radial
from bellfit.approx.regressor import as_function_class
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.approx.support import Support, eligible_actions
from bellfit.approx.table import MIN_CELL_ROWS, Table
from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError
from bellfit.batch.loop import maximising
from bellfit.batch.relevance import column_scales
from bellfit.learning.fitted_q import Candidate
from bellfit.learning.grown import grown_features
from bellfit.learning.settings import SETTINGS
from bellfit.ope.lstd.actions import has_ordered_actions
from bellfit.ope.structure import LogStructure
from bellfit.ope.table import TabularModel, action_spread

Candidates = Callable[[LogStructure, np.random.Generator], list[Candidate]]


def _min_rows(sample: Sample) -> int:
    if sample.schema.amounts:
        return SETTINGS.min_amount_rows
    return SETTINGS.min_rows if sample.rows >= SETTINGS.large_rows * sample.actions else 1


def _noise_over_signal(structure: LogStructure) -> float:
    """Return the caution of empirical Bayes: one row's noise over the actions' true spread. 0 unless states repeat."""
    log = structure.log
    sample = structure.sample
    if structure.index is None or len(sample.count) == log.transitions:
        return 0.0
    model = TabularModel(sample, structure.index, structure.gamma)
    behaviour = model.logged_mix[model.place]
    q = model.q(behaviour)
    v = np.einsum("sa,sa->s", behaviour, q)[sample.of_point]
    residuals = log.bellman_targets(v, structure.gamma) - q[sample.state, sample.action][sample.of_row]
    residuals /= np.sqrt(np.maximum(1 - 1 / model.slot_rows[sample.of_row], 0.1))
    spread = action_spread(sample, Support.of(sample, structure.index), q, residuals)
    return min(SETTINGS.max_caution, float(np.mean(residuals**2)) / (spread**2 or np.inf))


def relevant_names(structure: LogStructure) -> tuple[str, ...]:
    columns = structure.log.schema.columns
    return tuple(column.name for column, matters in zip(columns, structure.relevant, strict=True) if matters)


def tables(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    caution = _noise_over_signal(structure)
    is_large_and_noisy = _min_rows(structure.sample) > 1 and caution >= SETTINGS.min_rows
    min_rows = max(SETTINGS.min_rows, round(SETTINGS.rows_a_caution * caution)) if is_large_and_noisy else 1
    return [Candidate("table", f"table, caution {caution:.3g}", Table(caution=caution), min_rows=min_rows)]


def polynomial_fits(structure: LogStructure) -> list[Candidate]:
    sample = structure.sample
    min_rows = _min_rows(sample)
    coordinates = Standardiser.of(sample.schema, sample.states).column
    # A polynomial's fixed point can be far off where the dynamics are deterministic, so there it stops short of it.
    steps = math.ceil(min(SETTINGS.max_plain, structure.bounds.effective_horizon))
    iterations = None if structure.model is None else steps

    found = []
    terms = math.comb(int(structure.relevant[coordinates].sum()) + 2, 2)
    if terms <= min(SETTINGS.max_terms, sample.rows / sample.actions / SETTINGS.rows_a_term):
        quadratic = Linear(Polynomial(2, columns=relevant_names(structure)), caution=SETTINGS.quadratic_caution)
        found.append(Candidate("linear", "quadratic", quadratic, iterations, min_rows))
    if len(coordinates) * sample.actions <= SETTINGS.max_weights:
        linear = Linear(caution=SETTINGS.linear_caution)
        found.append(Candidate("linear", "linear", linear, iterations, min_rows, _may_amplify_noise(structure)))
    return found


def _may_amplify_noise(structure: LogStructure) -> bool:
    """Whether a fit on all columns has idle ones, whose noise the backups of several steps make look real."""
    return bool(structure.sample.successors.nnz) and not structure.relevant.all()


def radial_fits(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    sample = structure.sample
    steps = structure.bounds.effective_horizon
    backup = maximising(eligible_actions(structure.support(sample.states), sample.allowed))
    scales = column_scales(sample, backup, structure.relevant, gamma=structure.gamma, steps=steps, rng=rng)
    fewest, most = SETTINGS.centres
    by_rows = SETTINGS.centres_a_root * math.sqrt(sample.rows / sample.actions)
    finest = int(max(fewest, min(by_rows, most, SETTINGS.max_weights / sample.actions)))
    min_caution = _noise_over_signal(structure) / 2
    found = []
    for coarseness, smoothing, caution in SETTINGS.radial_fits:
        centres = finest // coarseness
        radial = Linear(Radial(centres, smoothing=smoothing, relevance=scales), caution=max(caution, min_caution))
        found.append(Candidate("linear", f"radial, {centres} centres", radial, min_rows=_min_rows(sample)))
    return found


def _polynomials(sample: Sample, degree: int) -> Floats:
    """Return (degree + 1, actions), orthonormal over the logged amounts."""
    amounts = np.array(sample.schema.actions, float)
    shares = np.sqrt((np.bincount(sample.action, sample.count, sample.actions) + 1) / (sample.rows + sample.actions))
    powers = np.vander((amounts - amounts.mean()) / (amounts.std() or 1), min(degree + 1, len(amounts)), True)
    return np.asarray(np.linalg.qr(powers * shares[:, None])[0].T / shares)


def smooth_fits(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    """For amounts: functions of the state, times polynomials in the amount."""
    sample = structure.sample
    names = relevant_names(structure)
    coordinates = int(structure.relevant[Standardiser.of(sample.schema, sample.states).column].sum())
    budget = min(SETTINGS.max_smooth_terms, sample.rows / SETTINGS.rows_a_term)
    found = []
    for degree in SETTINGS.amount_degrees:
        basis = _polynomials(sample, degree)
        size = budget / len(basis)
        centres = int(np.clip(math.sqrt(sample.rows / len(basis)), SETTINGS.centres[0], max(size, SETTINGS.centres[0])))
        features: dict[str, Any] = {"radial": Radial(centres, smoothing=0.02, relevance=1.0 * structure.relevant)}
        if math.comb(coordinates + 2, 2) <= size:
            features["quadratic"] = Polynomial(2, columns=names)
        if coordinates < size:
            features["linear"] = Polynomial(1, columns=names)
        for name, one in reversed(features.items()):
            fit = Linear(one, caution=SETTINGS.quadratic_caution, action_basis=basis)
            found.append(Candidate("linear", f"{name}, degree {degree} in the amount", fit, None, _min_rows(sample)))
    return found


def one_step_fits(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    """These find their own columns, and would have to be grown afresh in each backup of several steps."""
    sample = structure.sample
    dense, sparse = (
        Linear(grown_features(structure, rng, all_slopes=all_slopes), caution=SETTINGS.quadratic_caution)
        for all_slopes in (True, False)
    )
    named: list[tuple[str, str, FunctionClass]] = [
        ("linear", "grown basis with all slopes", dense),
        ("linear", "grown basis", sparse),
    ]
    if len(sample.count) >= SETTINGS.min_boosted_cells:
        named.append(("boosting", "boosted trees", Boosted()))
    leaf = max(_coarse_leaf(sample), MIN_CELL_ROWS)
    caution = max(leaf, _noise_over_signal(structure)) / SETTINGS.leaf_a_caution
    for min_leaf in (leaf, SETTINGS.effect_leaf_ratio * leaf):
        forest = Forest(trees=SETTINGS.trees, min_leaf=min_leaf, caution=caution)
        named.append(("forest", f"forest of the effects, leaves of {min_leaf}", Centred(dense, forest)))
    return [Candidate(*one, 1, _min_rows(sample)) for one in named]


def _coarse_leaf(sample: Sample) -> int:
    return max(2, round(SETTINGS.leaf_a_root * math.sqrt(sample.rows / sample.actions)))


def fine_leaf(sample: Sample) -> int:
    return max(1, _coarse_leaf(sample) // SETTINGS.fine_leaf_ratio)


def finest_forest(structure: LogStructure) -> Candidate:
    """For values so rough that every smooth candidate gets stuck."""
    trees, min_leaf = SETTINGS.finest_forest
    forest = Forest(trees=trees, min_leaf=min_leaf, columns=relevant_names(structure))
    return Candidate("forest", "forest, finest leaves", forest, None, _min_rows(structure.sample))


def forests(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    sample = structure.sample
    names = relevant_names(structure)
    plans: list[tuple[int, tuple[str, ...] | None]] = [(_coarse_leaf(sample), names), (fine_leaf(sample), names)]
    if not structure.relevant.all():  # in case a column that matters was missed
        plans.append((_coarse_leaf(sample), None))
    min_caution = _noise_over_signal(structure)
    found = []
    # A leaf of one step is a mean of outcomes, which the policy file would show.
    least = 1 if sample.successors.nnz else MIN_CELL_ROWS
    for leaf, columns in plans:
        min_leaf = max(leaf, least)
        caution = max(min_leaf, min_caution) / SETTINGS.leaf_a_caution
        forest = Forest(trees=SETTINGS.trees, min_leaf=min_leaf, caution=caution, columns=columns)
        description = f"forest, leaves of {min_leaf}" + (", all columns" if columns is None else "")
        is_doubted = columns is None and _may_amplify_noise(structure)
        found.append(Candidate("forest", description, forest, None, _min_rows(sample), is_doubted))
    return found


def networks(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    """Noise calls for a strong prior. Where there is none, the danger is extrapolation, which the penalty curbs."""
    if structure.model is None:
        named = {f"decay {decay}": Network(decay=decay) for decay in SETTINGS.network_decays}
    else:
        named = {f"conservative {weight}": Network(conservative=weight) for weight in SETTINGS.network_penalties}
    min_rows = _min_rows(structure.sample)
    return [Candidate("network", f"network, {name}", one, min_rows=min_rows) for name, one in named.items()]


def automatic(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    """No extra is among these, so the result does not depend on what is installed."""
    sample = structure.sample
    table = tables(structure, rng) if structure.index else []
    is_ample = np.bincount(sample.action, sample.count).min() >= SETTINGS.sufficient_cell_rows * len(sample.states)
    if table and (sample.has_no_neighbours or sample.rows < SETTINGS.tiny_rows or is_ample):
        return table
    if sample.schema.amounts:
        return smooth_fits(structure, rng)
    smooth = smooth_fits(structure, rng) if has_ordered_actions(structure.log) else []
    if sample.successors.nnz or sample.actions > SETTINGS.max_boosted_actions:
        return smooth + _linear(structure, rng) + forests(structure, rng) + table
    return smooth + polynomial_fits(structure) + one_step_fits(structure, rng) + table


def _linear(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    if structure.log.schema.amounts:
        return smooth_fits(structure, rng)
    return polynomial_fits(structure) + radial_fits(structure, rng)


def for_costs(structure: LogStructure, rng: np.random.Generator) -> list[Candidate]:
    """Fewer candidates, none of which draws the actions together: a cost often depends on little else."""
    found = [one for one in automatic(structure, rng) if one.method != "forest"]
    return [replace(one, function_class=_without_caution(one.function_class)) for one in found]


def _without_caution(settings: FunctionClass) -> FunctionClass:
    return replace(settings, caution=0.0) if isinstance(settings, Linear | Table) else settings


_BY_NAME: dict[str, Candidates] = {
    "auto": automatic,
    "table": tables,
    "linear": _linear,
    "forest": forests,
    "network": networks,
    "tree": automatic,
}


def candidates_for(method: Any) -> Candidates:
    """Take a name, a function class or a scikit-learn regressor."""
    if not isinstance(method, str):
        name = type(method).__name__
        candidate = Candidate(name.lower(), name, as_function_class(method))
        return lambda structure, rng: [candidate]
    if method not in _BY_NAME:
        raise InputError(f"method is {method!r}. Choose one of {', '.join(_BY_NAME)}, or give a function class.")
    return _BY_NAME[method]
