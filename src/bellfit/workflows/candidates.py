"""The function classes and settings that `learn` tries, sized to the log."""

import importlib.util
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellfit.approx.features import Polynomial
from bellfit.approx.forest import Forest
from bellfit.approx.linear import Linear
from bellfit.approx.network import Network
from bellfit.approx.protocol import FunctionClass, QFunction
from bellfit.approx.radial import Radial
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.approx.support import Support, eligible_actions
from bellfit.approx.table import Table
from bellfit.base.errors import ConvergenceError, InputError
from bellfit.batch.bellman import check_attainable, support_of
from bellfit.batch.bounds import ValueBounds
from bellfit.batch.loop import bellman_loop, maximising
from bellfit.batch.relevance import pilot
from bellfit.diagnostics.lenses import TableLens
from bellfit.diagnostics.readings import reading
from bellfit.diagnostics.valuation import Valuer, action_spread
from bellfit.logs.schema import Schema
from bellfit.workflows.methods import METHODS

_TOLERANCE = 1e-3
_MAX_JUMPS = 8  # Later jumps change the policy in few states, between nearly equal actions.
_MAX_CAUTION = 60.0
_MAX_TERMS = 300
_MAX_WEIGHTS = 3000
_MAX_PLAIN = 300
_WIDE, _NETWORK_ROWS = 30, 1000  # From so many state columns and rows on, `auto` tries a network.
_AUTO_STEPS = 6000
_FINEST_LEAF = 3
_MIN_ROWS = 3  # for an action to count as supported, in a log that is large and noisy


@dataclass(frozen=True, eq=False)
class Candidate:
    method: str
    description: str
    function_class: FunctionClass
    iterations: int | None = None
    min_rows: int = 1
    doubted: bool = False  # It sees columns that seem not to matter, and counts only on good evidence.


def candidates(valuer: Valuer, method: str, rng: np.random.Generator) -> list[Candidate]:
    """Return the candidates, the smoothest first."""
    if method not in METHODS:
        raise InputError(f"method is {method!r}. Choose one of {', '.join(METHODS)}.")
    sample = valuer.sample
    caution = _noise_over_signal(valuer)
    min_rows = _least_rows(sample) if caution >= _MIN_ROWS else 1
    table = Candidate("table", f"table, caution {caution:.3g}", Table(caution=caution), min_rows=min_rows)
    if method == "table" or (method == "auto" and (sample.has_no_neighbours or (sample.rows < 100 and valuer.index))):
        return [table]
    found = []
    if method in ("auto", "linear"):
        found += _linear(valuer, caution, rng)
    if method in ("auto", "forest"):
        found += _forests(valuer, caution)
    if method == "network" or (method == "auto" and _suits_a_network(sample)):
        found += _networks(valuer, None if method == "network" else _AUTO_STEPS)
    return [*found, table] if method == "auto" and valuer.index else found


def _least_rows(sample: Sample) -> int:
    return _MIN_ROWS if sample.rows >= 500 * sample.actions else 1


def _noise_over_signal(valuer: Valuer) -> float:
    """Return the caution of empirical Bayes: one row's noise over the actions' true spread. 0 unless states repeat."""
    log, sample, index = valuer.log, valuer.sample, valuer.index
    if index is None or sample.count.max() < 2:
        return 0.0
    support = Support.of(sample, index)
    behaviour = support(sample.states) / support(sample.states).sum(axis=1, keepdims=True)
    view = TableLens(sample, index).view(behaviour, valuer.gamma)
    fitted = reading(log, sample, view, behaviour[sample.of_point], valuer.gamma)
    noise = float(np.mean(fitted.residuals**2))
    return min(_MAX_CAUTION, noise / (action_spread(sample, support, fitted) ** 2 or np.inf))


def _linear(valuer: Valuer, least_caution: float, rng: np.random.Generator) -> list[Candidate]:
    sample, steps, min_rows = valuer.sample, valuer.bounds.effective_horizon, _least_rows(valuer.sample)
    rows_an_action, found = sample.rows / sample.actions, []
    names = relevant_names(valuer)
    coordinates = int(valuer.relevant[Standardiser.of(sample.schema, sample.states).column].sum())
    # A polynomial's fixed point can be far off where the dynamics are deterministic, so there it stops short of it.
    iterations = None if valuer.replay is None else min(_MAX_PLAIN, math.ceil(steps))
    if math.comb(coordinates + 2, 2) <= min(_MAX_TERMS, rows_an_action / 10):
        quadratic = Linear(Polynomial(2, columns=names), caution=0.5)
        found.append(Candidate("linear", "quadratic", quadratic, iterations, min_rows))
    if len(Standardiser.of(sample.schema, sample.states).column) <= _MAX_WEIGHTS / sample.actions:
        found.append(Candidate("linear", "linear", Linear(caution=2), iterations, min_rows, not valuer.relevant.all()))
    rule = maximising(eligible_actions(valuer.regions(sample.states), sample.allowed))
    stretch = pilot(sample, rule, valuer.relevant, gamma=valuer.gamma, steps=steps, rng=rng).stretch
    fine = int(np.clip(2.2 * math.sqrt(rows_an_action), 6, max(6, min(400, _MAX_WEIGHTS / sample.actions))))
    for centres, smoothing, caution in ((fine // 3, 0.02, 1), (fine, 0.15, 2)):
        radial = Linear(
            Radial(centres, smoothing=smoothing, relevance=stretch), caution=max(caution, least_caution / 2)
        )
        found.append(Candidate("linear", f"radial, {centres} centres", radial, min_rows=min_rows))
    return found


def _coarse_leaf(sample: Sample) -> int:
    return max(2, round(math.sqrt(sample.rows / sample.actions) / 2))


def fine_leaf(sample: Sample) -> int:
    return max(1, _coarse_leaf(sample) // 4)


def finest_forest(valuer: Valuer) -> Candidate:
    """For values so rough that every smooth candidate gets stuck."""
    forest = Forest(trees=24, min_leaf=_FINEST_LEAF, columns=relevant_names(valuer))
    return Candidate("forest", "forest, finest leaves", forest, None, _least_rows(valuer.sample))


def _forests(valuer: Valuer, least_caution: float) -> list[Candidate]:
    sample, found = valuer.sample, []
    large, names = _coarse_leaf(sample), relevant_names(valuer)
    plans: list[tuple[int, tuple[str, ...] | None]] = [(large, names), (fine_leaf(sample), names)]
    if not valuer.relevant.all():  # in case a column that matters was missed
        plans.append((large, None))
    for min_leaf, columns in plans:
        forest = Forest(trees=16, min_leaf=min_leaf, caution=max(min_leaf, least_caution) / 5, columns=columns)
        description = f"forest, leaves of {min_leaf}" + (", all columns" if columns is None else "")
        found.append(Candidate("forest", description, forest, None, _least_rows(sample), doubted=columns is None))
    return found


def _suits_a_network(sample: Sample) -> bool:
    is_wide = len(sample.schema.columns) >= _WIDE and sample.rows >= _NETWORK_ROWS
    return is_wide and all(map(importlib.util.find_spec, ("jax", "optax")))


def _networks(valuer: Valuer, steps: int | None) -> list[Candidate]:
    """Noise calls for a strong prior. Where there is none, the danger is extrapolation, which the penalty curbs."""
    if valuer.replay is None:
        networks = {f"decay {decay}": Network(steps=steps, decay=decay) for decay in (12, 4)}
    else:
        networks = {f"conservative {weight}": Network(steps=steps, conservative=weight) for weight in (1, 0.3, 0.1)}
    min_rows = _least_rows(valuer.sample)
    return [Candidate("network", f"network, {name}", one, min_rows=min_rows) for name, one in networks.items()]


def relevant_names(valuer: Valuer) -> tuple[str, ...]:
    return tuple(name for name, matters in zip(valuer.log.state_columns, valuer.relevant, strict=True) if matters)


@dataclass(frozen=True, eq=False)
class Fitted:
    candidate: Candidate
    schema: Schema
    function: QFunction
    support: Support


class Fitting:
    """Fits candidates to one log, which they share the work on."""

    def __init__(self, sample: Sample, gamma: float, bounds: ValueBounds) -> None:
        self._sample, self._gamma, self._bounds = sample, gamma, bounds

    @cached_property
    def _regions(self) -> Support:
        return support_of(self._sample)

    def fit(self, candidate: Candidate, rng: np.random.Generator) -> Fitted | None:
        """Return None if the fit diverges."""
        sample = self._sample
        fitter = candidate.function_class.bind(sample, rng)
        is_table = candidate.method == "table"
        support = support_of(sample, fitter) if is_table else self._regions
        rule = maximising(eligible_actions(support(sample.states), sample.allowed, candidate.min_rows))
        try:
            outcome = bellman_loop(
                sample,
                fitter,
                rule,
                gamma=self._gamma,
                steps=self._bounds.effective_horizon,
                iterations=candidate.iterations,
                tol=_TOLERANCE * (1e-4 if is_table else 1),
                max_jumps=_MAX_JUMPS * (5 if is_table else 1),
                max_plain=_MAX_PLAIN,
                limits=self._bounds.limits,
            )
            check_attainable(float(sample.starts @ outcome.v), self._bounds)
        except ConvergenceError:
            return None
        return Fitted(candidate, sample.schema, fitter.function(), support)
