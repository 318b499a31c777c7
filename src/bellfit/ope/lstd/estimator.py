"""The estimator for states that do not repeat."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.logs.history import Recollection
from bellfit.ope.estimate import Estimate
from bellfit.ope.influence import weighted_estimate
from bellfit.ope.lstd.actions import ActionFactors
from bellfit.ope.lstd.blocks import Block, Blocks, blocks_of
from bellfit.ope.lstd.growth import Growth
from bellfit.ope.lstd.matching import matched_score
from bellfit.ope.lstd.system import System, nuisances
from bellfit.ope.problem import Problem
from bellfit.ope.settings import SETTINGS


def _first(blocks: tuple[Block, ...]) -> Block:
    return blocks[0]


@dataclass(frozen=True, eq=False)
class GrownFit:
    problem: Problem
    factors: ActionFactors
    system: System
    bias_terms: dict[str, float]
    history: tuple[Recollection, ...]

    @classmethod
    def of(
        cls, problem: Problem, rng: np.random.Generator, *, sees_agreement: bool = True, flat_tails: bool = False
    ) -> "GrownFit":
        store = problem.data.store
        inputs = problem.structure.inputs.winsorised() if flat_tails else problem.structure.inputs
        # Closeness to a policy that follows the logged action is no function of the state and the action.
        sees_agreement &= problem.policy is None or not problem.policy.follows_logged_action
        factors = ActionFactors.of(problem.first.log, problem.first.probabilities, sees_agreement)
        parts = store.keep(partial(blocks_of, inputs, factors, problem.gamma), problem.parts)
        growth = Growth(inputs, factors, rng)
        blocks = Blocks(store, parts, next(store.map(_first, parts[:1])))
        last = growth.run(blocks, growth.initial_basis(problem.first.log.transitions))
        bias_terms = {}
        history: tuple[Recollection, ...] = ()
        first_part = problem.data.fetch(last.system.blocks.parts[0]) if last.history else ()
        scores = (matched_score(problem.structure, first_part, last.system.solution, term) for term in last.history)
        if any(score > SETTINGS.matched_score for score in scores):
            opened = growth.with_history(last)
            products = [term for term in opened.system.basis.terms if term.action or len(term.factors) > 1]
            history = inputs.summaries({column for term in last.history + products for column in term.columns})
            if opened.system.cancellation <= SETTINGS.max_cancellation:
                last = opened
            else:  # The past matters, but the log shows too few pasts like the policy's.
                distance = abs(opened.system.solution.value - last.system.solution.value)
                bias_terms["memory"] = distance + opened.system.rough_error
        bias_terms["approximation"] = SETTINGS.late_share * last.late_change
        return cls(problem, factors, last.system, bias_terms, history)

    def estimate(self) -> Estimate:
        problem = self.problem
        job = partial(nuisances, self.system.solution, self.system.inverse)
        fits = problem.data.store.keep(job, problem.parts, self.system.blocks.parts)
        gaps = problem.gaps_by_region(problem.data.fetch(fits[0]).v)
        estimate = weighted_estimate("lstd", problem, fits)
        confounders = () if problem.policy is None else problem.data.summary.unadjusted  # It pools the rare levels.
        pooling = {"confounding": sum(one.bias for one in confounders) * self.system.rough_error} if confounders else {}
        bias_terms = self.bias_terms | pooling
        return replace(estimate, bias_terms=bias_terms, gaps=gaps, history=self.history, confounders=confounders)

    def q(self) -> Floats:
        """Return (points, actions) for the first part."""
        probabilities = self.problem.first.probabilities
        solution = self.system.solution
        q = np.zeros_like(probabilities)
        for block in self.problem.data.fetch(self.system.blocks.parts[0]):
            for action in range(q.shape[1]):
                taken = self.factors.at(np.full(len(block.points), action), probabilities[block.points])[0]
                tried = replace(block, taken=np.ascontiguousarray(taken))
                q[block.points, action] = solution.basis.combinations(tried, solution.theta, solution.beta)[0]
        return q


class GrownLSTD:
    def estimate(self, problem: Problem, rng: np.random.Generator) -> Estimate:
        estimate = GrownFit.of(problem, rng).estimate()
        is_informative = 4 * estimate.variance <= problem.structure.bounds.span**2 or not problem.structure.bounds.span
        if estimate.stable and is_informative:
            return estimate
        # A slope that a few outlying rows carry can feed back on itself.
        return GrownFit.of(problem, rng, flat_tails=True).estimate()
