"""Growing the basis: Bellman-error basis functions (Parr et al., 2007), chosen as in MARS (Friedman, 1991).

A feature joins wherever the Bellman equation or its dual fails a test. The estimate's bias is the product of the
errors of the values and of the weights, so it is small once either is right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bellfit.ope.lstd.actions import ActionFactors
from bellfit.ope.lstd.basis import Basis, Term
from bellfit.ope.lstd.blocks import Blocks
from bellfit.ope.lstd.columns import Inputs, Number
from bellfit.ope.lstd.screening import Candidate, Histograms, Screen, balance, bellman
from bellfit.ope.lstd.system import System
from bellfit.ope.settings import SETTINGS

_SCREENED = 400  # columns times parents in one round
_SAMPLE_GROWTH = 10  # Each sample of a large log has so many times the parts of the one before.


@dataclass(frozen=True, eq=False)
class Round:
    system: System
    late_change: float  # of the estimate, after the first rounds. Growth that went on for long stopped short, too.
    history: list[Term]  # a feature of the past that the Bellman equation asks for beyond the round's picks


class Growth:
    def __init__(self, inputs: Inputs, factors: ActionFactors, rng: np.random.Generator) -> None:
        self._inputs = inputs
        self._rng = rng
        self._roots = [Term(action) for action in factors.roots]
        self._actions = [Term(action) for action in factors.initial]
        self._finer = [Term(action) for action in factors.finer]

    def initial_basis(self, rows: int) -> Basis:
        """Return the action factors, the fixed effects, and as many slopes as the rows bear."""
        inputs = self._inputs
        basis = Basis(inputs.columns, (*self._roots, *self._actions), 0)
        logged = [index for index in range(len(inputs.columns)) if not inputs.is_history(index)]
        slopes: list[Term] = []
        for parents in (*([root] for root in self._roots), self._actions):
            more = _slopes(basis, parents, logged)
            if len(parents) <= SETTINGS.few_levels and len(slopes + more) * SETTINGS.min_feature_rows <= rows:
                slopes += more
        levels = [term for column in inputs.fixed_effects for term in _levels(basis, self._roots[0], column)]
        basis = basis.extended(slopes + levels)
        return replace(basis, initial=len(basis.terms))

    def run(self, blocks: Blocks, basis: Basis) -> Round:
        """Grow on a sample, and then on ever more of the rows."""
        first, *larger = blocks.samples(_SAMPLE_GROWTH)
        last = self._until_calm(System(first, basis), calm_rounds=2)
        for sample in larger:
            last = self._until_calm(System(first, last.system.basis).focused(sample), calm_rounds=1)
        return last

    def for_values(self, blocks: Blocks, basis: Basis) -> Basis:
        """Grow by the Bellman equation alone, until it asks for nothing more."""
        system = System(blocks, basis)
        for _ in range(SETTINGS.max_rounds // 2 if basis.columns else 0):
            screen = Screen(system)
            of_bellman = screen.histograms(self._parents(system.basis), range(len(basis.columns)))[0]
            needed = screen.selected(bellman, of_bellman.shortlist(range(len(basis.columns))))[0]
            if not (needed := needed + _categories(of_bellman)):
                break
            system = self._extended(system, needed)
        return system.basis

    def with_history(self, last: Round) -> Round:
        """Open the summaries of the past, and grow on.

        This comes last, since the past would otherwise stand in for features of the state that are still missing.
        """
        basis = last.system.basis
        closed = self._closed(basis)
        basis = basis.extended(last.history + _slopes(basis, self._roots, closed) + self._second_order(basis, closed))
        return self._until_calm(System(last.system.blocks, basis), calm_rounds=1)

    def _second_order(self, basis: Basis, closed: list[int]) -> list[Term]:
        """Return the square of each summary of the actions, and its product with the step.

        A policy's past may lie at the edge of the logged ones, where a bend that no test sees still matters. In the
        fit, the bend adds to the noise in place of a bias (Calonico, Cattaneo and Titiunik, 2014).
        """
        terms = []
        for column in closed:
            if not self._inputs.summaries({column})[0].of_reward:
                bends = [column] if basis.columns[column].size > 2 else []
                terms += _slopes(basis, _slopes(basis, self._roots, [column]), bends + self._inputs.steps)
        return terms

    def _closed(self, basis: Basis) -> list[int]:
        used = basis.used_columns
        return [index for index in range(len(basis.columns)) if self._inputs.is_history(index) and index not in used]

    def _until_calm(self, system: System, calm_rounds: int) -> Round:
        calm = 0
        stage_rounds = 0
        values = []
        for _ in range(SETTINGS.max_rounds):
            before = system.solution.value
            grown, history = self._round(system)
            system = grown
            values.append(grown.solution.value)
            calm = calm + 1 if abs(values[-1] - before) <= SETTINGS.calm_change * grown.rough_error else 0
            stage_rounds += 1
            if calm >= calm_rounds:
                break
            if calm or stage_rounds == SETTINGS.rounds_a_stage:
                focused = system.focused(system.blocks)
                system = focused if _keeps_stable(focused, system) else system
                stage_rounds = 0
        return Round(grown, abs(values[-1] - values[: SETTINGS.early_rounds][-1]), history)

    def _round(self, system: System) -> tuple[System, list[Term]]:
        basis = system.basis
        if not basis.columns:
            return system, []
        closed = self._closed(basis)
        columns = [index for index in range(len(basis.columns)) if index not in closed]
        screen = Screen(system)
        of_bellman, of_balance = screen.histograms(self._parents(basis), range(len(basis.columns)))
        candidates = of_bellman.shortlist(columns) + self._finer_candidates(screen)
        needed, history = screen.selected(
            bellman, candidates, of_bellman.shortlist(closed, parents=self._first_parents)
        )
        needed += _categories(of_bellman)
        balancing = screen.selected(balance, of_balance.shortlist(columns))[0] + _categories(of_balance)

        # Unlike the Bellman equation's evidence, balancing is dropped if it makes the weights cancel.
        grown = self._extended(system, needed + balancing)
        if balancing and not _keeps_stable(grown, system):
            grown = self._extended(system, needed)
        return grown, history

    @property
    def _first_parents(self) -> int:
        return len(self._roots) + min(len(self._actions), SETTINGS.few_levels)

    def _parents(self, basis: Basis) -> list[Term]:
        """Return the roots and a few actions, and then as many other terms as the budget allows."""
        first = (self._roots + self._actions)[: self._first_parents]
        others = [
            term
            for term in basis.terms
            if term not in first + self._finer and term.by_level is None and len(term.factors) < SETTINGS.max_factors
        ]
        return first + [
            others[index] for index in self._rng.permutation(len(others))[: _SCREENED // len(basis.columns)]
        ]

    def _finer_candidates(self, screen: Screen) -> list[Candidate]:
        if not self._finer:
            return []
        of_bellman = screen.histograms(self._finer, [0])[0]
        return [of_bellman.parent_itself(index) for index in range(len(self._finer))]

    def _extended(self, system: System, terms: list[Term]) -> System:
        """A column that enters gets its slopes."""
        if not terms:
            return system
        entering = sorted({column for term in terms for column in term.columns} - system.basis.used_columns)
        return System(system.blocks, system.basis.extended(terms + _slopes(system.basis, self._roots, entering)))


def _categories(histograms: Histograms) -> list[Term]:
    return [
        term for parent, category in histograms.categories() for term in _levels(histograms.basis, parent, category)
    ]


def _slopes(basis: Basis, parents: Sequence[Term], columns: Sequence[int]) -> list[Term]:
    numbers = {index: column for index in columns if isinstance(column := basis.columns[index], Number)}
    return [parent.times(index, column.centres) for parent in parents for index, column in numbers.items()]


def _levels(basis: Basis, parent: Term, category: int) -> list[Term]:
    """A few levels each become a term, which may be a parent in turn. Many stay one sparse term."""
    size = basis.columns[category].size
    if size > SETTINGS.few_levels + 1:
        return [replace(parent, by_level=category)]
    return [parent.times(category, level) for level in np.eye(size)[1:]]


def _keeps_stable(proposed: System, current: System) -> bool:
    return proposed.cancellation <= SETTINGS.max_cancellation_growth * current.cancellation
