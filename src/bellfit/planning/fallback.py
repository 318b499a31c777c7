"""What a planner does once its features have failed: solve a sampled model, or else imitate the expert.

Nothing here has a guarantee. Policies are chosen by their measured return, and the expert's play says when to stop.
"""

import dataclasses
import math
from contextlib import suppress
from functools import partial

import numpy as np

from bellfit.planning.lookahead import Lookahead
from bellfit.planning.model import SampledModel
from bellfit.planning.oracle import CheckBudgetError, Oracle, Trajectory, follow
from bellfit.planning.policies import ClassifierPolicy
from bellfit.planning.selective import SelectiveLearner
from bellfit.planning.setting import Setting
from bellfit.planning.task import State
from bellfit.simulators.meter import BudgetError

MODEL_SAMPLES = 1_000_000
_KNOWN_STARTS = 0.9
_TRIAL_EPISODES = 4
_EPISODES = 30
_WATCHED_QUESTIONS = 300  # The expert plays whole episodes until they have cost this many.
_CLOSE_SHARE = 0.01  # of the expert's lead over the worst policy tried
# The questions stop once this many have brought no better policy: few if the expert's lead may be noise, or else many.
_SHORT_PATIENCE = 10
_LONG_PATIENCE = 200
_GROWTH = 0.2  # of the questions so far, in each round
_MAX_POOL = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    policy: Lookahead
    returns: list[float]  # from the first of the common starts

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))


class Fallback:
    """Keeps the best policy so far in `best`, so that a spent budget loses nothing."""

    def __init__(self, setting: Setting, first: Lookahead, length: int) -> None:
        self._setting = setting
        self._length = length
        self._lookahead = dataclasses.replace(first, greedy=True, max_draws=first.draws)
        self._repeats = first.draws == 1 and len(setting.starts.distinct) == 1
        self._starts = [setting.task.start(setting.simulator) for _ in range(1 if self._repeats else _EPISODES)]
        self._seeds = setting.rng.integers(2**63, size=len(self._starts)).tolist()
        self._visited: list[State] = []
        self._worst = math.inf
        self._leader: Trial | None = None
        self._expert_returns: list[float] = []
        self.best = first

    def run(self, candidates: list[Lookahead], oracle: Oracle | None) -> None:
        """Keep a model's optimum unless play contradicts it. Otherwise try the candidates, and then imitate."""
        if oracle is not None:
            self._watch(oracle)
        if (solved := self.solve_model()) is not None:
            returns = self._consider(solved[0]).returns
            error = np.std(returns) / math.sqrt(len(returns))
            is_borne_out = np.mean(returns) >= solved[1] - 3 * error - self._setting.epsilon
            is_doubted = self._trails_the_expert() if self._expert_returns else not is_borne_out
            if not is_doubted:
                return
        self.choose(candidates)
        if oracle is not None:
            self._imitate(oracle)

    def choose(self, candidates: list[Lookahead]) -> None:
        for done, candidate in enumerate(candidates):
            self._setting.progress("choosing a policy", done, len(candidates))
            self._consider(candidate)

    def _consider(self, policy: Lookahead) -> Trial:
        """Try a policy on a few episodes, and on all of them while it keeps up with the best."""
        trial = Trial(policy, [])
        leader = self._leader
        for episode in range(len(self._starts)):
            played = self._play(policy, episode)
            self._visited += played.states
            trial.returns.append(played.discounted_return(self._setting.task.gamma))
            if leader is not None and episode + 1 >= _TRIAL_EPISODES:
                lags = np.subtract(leader.returns[: episode + 1], trial.returns)
                is_level = not lags.any() and not np.ptp(leader.returns)
                if is_level or lags.mean() > lags.std() / math.sqrt(episode):
                    break
        self._worst = min(self._worst, trial.mean)
        if leader is None or (len(trial.returns) == len(leader.returns) and trial.mean > leader.mean):
            self._leader = trial
            self.best = policy
        return trial

    def _play(self, policy: Lookahead, episode: int) -> Trajectory:
        simulator = self._setting.simulator
        simulator.reseed(np.random.default_rng(self._seeds[episode]))
        choose = partial(policy.action, simulator)
        return follow(simulator, self._setting.task, choose, self._starts[episode], self._length)

    def solve_model(self, samples: int = MODEL_SAMPLES) -> tuple[Lookahead, float] | None:
        """Return the best policy of the sampled model and its value there, or None if the states are too many."""
        model = SampledModel(self._setting)
        if not model.measure(self._lookahead.draws == 1, samples):
            return None
        # Endless starts leave a model of those few that were drawn.
        covers_starts = np.mean([model.knows(start.observation) for start in self._starts]) >= _KNOWN_STARTS
        return model.solve(self._lookahead) if covers_starts else None

    def _watch(self, oracle: Oracle) -> None:
        """Let the expert play from the first of the common starts."""
        last_question = oracle.check_queries + _WATCHED_QUESTIONS
        with suppress(CheckBudgetError):
            for start, seed in zip(self._starts, self._seeds, strict=True):
                self._setting.progress("watching the expert", len(self._expert_returns), len(self._starts))
                self._setting.simulator.reseed(np.random.default_rng(seed))
                shown = oracle.demonstrate(start, self._length)
                self._expert_returns.append(shown.discounted_return(self._setting.task.gamma))
                if oracle.check_queries >= last_question:
                    break

    def _trails_the_expert(self, errors: float = 2) -> bool:
        """Say whether the best policy trails by over so many standard errors, from the same starts or over all."""
        expert = np.array(self._expert_returns)
        if self._leader is None or not len(expert):  # Nothing shows that it keeps up.
            return True
        margin = max(self._setting.epsilon, _CLOSE_SHARE * (expert.mean() - self._worst))
        errors /= math.sqrt(max(len(expert) - 1, 1))
        lags = expert - self._leader.returns[: len(expert)]
        overall = expert.mean() - self._leader.mean
        return bool(lags.mean() > margin + errors * lags.std() or overall > margin + errors * expert.std())

    def _imitate(self, oracle: Oracle) -> None:
        """Ask in rounds until the answers stop helping."""
        if not self._patience(0):
            return
        shown = [state for each in oracle.demonstrations for state in each.states]
        learner = SelectiveLearner(self._setting, oracle, self._lookahead, shown or self._visited)
        learner.learn_from(self._starts[0])
        with suppress(BudgetError):
            self._ask_while_it_helps(oracle, learner, shown)
        if self._trails_the_expert():  # The answers that were kept for checking are already paid for.
            before = self.best
            with suppress(BudgetError):
                for state in shown:
                    learner.learn_from(state)
            self._refit(learner)
            if self.best is not before:
                self._ask_while_it_helps(oracle, learner, shown)

    def _ask_while_it_helps(self, oracle: Oracle, learner: SelectiveLearner, shown: list[State]) -> None:
        improved_at = len(oracle.taught)
        while True:
            asked = len(oracle.taught)
            self._setting.progress(f"imitating, {asked} queries", 0, 1)
            before = self.best
            classifier, visited = self._refit(learner)
            improved_at = improved_at if self.best is before else asked
            if asked - improved_at >= self._patience(improved_at):
                return
            pool = self._thinned(visited) + self._thinned(shown)
            if not learner.ask(classifier, pool, max(2, int(_GROWTH * asked))):
                return

    def _patience(self, improved_at: int) -> int:
        if self._trails_the_expert():
            return max(_LONG_PATIENCE, improved_at)
        return _SHORT_PATIENCE if self._trails_the_expert(errors=1) else 0

    def _refit(self, learner: SelectiveLearner) -> tuple[ClassifierPolicy, list[State]]:
        """Try each learner's new policy. Return the best classifier, and the states that it went through."""
        tried = []
        for classifier in learner.classifiers():
            self._visited = []
            score = np.mean(self._consider(classifier).returns[:_TRIAL_EPISODES])
            tried.append((score, classifier, self._visited))
        for policy in learner.lookaheads():
            self._consider(policy)
        return max(reversed(tried), key=lambda each: each[0])[1:]

    def _thinned(self, states: list[State]) -> list[State]:
        return [states[index] for index in self._setting.rng.permutation(len(states))[:_MAX_POOL]]
