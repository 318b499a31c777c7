"""The baselines: behaviour cloning, DAgger, AggreVaTe, and LSTD on demonstrations.

They get what DELPHI gets: the features, and the TD rows of every action in the current state. An optimal expert is
linear in those rows. None of them knows when to stop asking, so each spends the budget that it is given.
"""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress, silent
from bellfit.planning.evaluation import MeasuredReturn, measure_return
from bellfit.planning.lookahead import Look, Lookahead, act_in, decided
from bellfit.planning.scores import Scored, fit_scores
from bellfit.planning.task import State, Task, check_timing, steps_until_negligible
from bellfit.simulators.access import with_resets
from bellfit.simulators.meter import Counted, CountedExpert, Meter
from bellfit.simulators.protocols import Expert, Features

_IDLE_EPISODES = 300  # With no new question in so many episodes, there is nothing left to ask.


@dataclass(frozen=True, eq=False)
class Classified(Lookahead):
    """Takes the action that a fitted scikit-learn classifier gives the features. It does not look ahead."""

    classifier: Any = None

    def __call__(self, simulator: Counted, state: State) -> Look:
        action, available = int(self.classifier.predict(state.psi[None])[0]), simulator.available()
        return decided(state, action if action in available else available[0])


class Imitator:
    """Gathers the expert's answers one by one, and fits policies to those so far.

    Args:
        draws: of each action, for a row. 1 is for deterministic simulators.
        exact_rows: `exact_rows(observation, step)` stands in for the draws while learning, where the model is known.
    """

    def __init__(
        self,
        env: Any,
        features: Features,
        expert: Expert,
        *,
        horizon: int | None = None,
        gamma: float = 1.0,
        stationary: bool = False,
        draws: int = 1,
        classifier: Any = None,
        exact_rows: Callable[[Any, int], Floats] | None = None,
        seed: int = 0,
    ) -> None:
        check_timing(horizon, gamma)
        simulator_rng, self.rng = np.random.default_rng(check_count("seed", seed, minimum=0)).spawn(2)
        self.meter = Meter()
        self.simulator = with_resets(env, simulator_rng, self.meter, horizon)
        self.task = Task.checked(features, self.simulator.start(), horizon, gamma, stationary)
        self.length = horizon or steps_until_negligible(gamma, 1e-3)
        self._expert = CountedExpert(expert, self.simulator.actions, self.meter, stationary=self.task.stationary)
        self._untrained = Scored(self.task, np.zeros(self.task.dimension), check_count("draws", draws))
        self._classifier, self._exact_rows, self._seed = classifier, exact_rows, seed
        self._labelled: dict[Any, tuple[Floats, int]] = {}  # rows and the index of the answer, or psi and the answer
        self._work = self._gather()

    def learn(self, queries: int) -> list[Lookahead]:
        """Go on until the expert has answered `queries` questions. Return the policies to choose among."""
        idle_since, asked = self.meter.episodes, self.meter.expert_queries
        while self.meter.expert_queries < queries and self.meter.episodes - idle_since < _IDLE_EPISODES:
            next(self._work)
            if self.meter.expert_queries > asked:
                idle_since, asked = self.meter.episodes, self.meter.expert_queries
        return self._fit()

    def _gather(self) -> Iterator[None]:
        """Yield after each question, and after each episode."""
        raise NotImplementedError

    def _fit(self) -> list[Lookahead]:
        if self._classifier is not None:
            return [self._classified()]
        blocks, answers = zip(*self._labelled.values(), strict=True)
        return [fit_scores(self._untrained, blocks, answers)]

    def _rows(self, state: State) -> Floats:
        if self._exact_rows is not None:
            return self._exact_rows(state.observation, state.step)
        return self._untrained(self.simulator, state).rows(self.task.gamma)

    def _label(self, state: State) -> int:
        action = self._expert(state.observation, state.step)
        if (question := self._expert.question(state.observation, state.step)) not in self._labelled:
            if self._classifier is None:
                self._labelled[question] = self._rows(state), self.simulator.available().index(action)
            else:
                self._labelled[question] = state.psi, action
        return action

    def _action(self, policy: Lookahead, state: State) -> int:
        if isinstance(policy, Scored):
            return self.simulator.available()[policy.choose(self._rows(state))]
        return policy.action(self.simulator, state)

    def _step(self, state: State, action: int) -> tuple[float, State | None]:
        outcome, step = self.simulator.step(action), state.step + 1
        if self.task.is_last(outcome, step) or (self.task.horizon is None and self.rng.random() > self.task.gamma):
            return outcome.reward, None
        psi = self.task.psi(outcome.observation, step)
        return outcome.reward, State(outcome.observation, step, psi, self.simulator.checkpoint())

    def _labelled_episode(self, driver: Lookahead | None) -> Iterator[None]:
        state: State | None = self.task.start(self.simulator)
        while state is not None:
            answer = self._label(state)
            yield
            state = self._step(state, answer if driver is None else self._action(driver, state))[1]

    def _classified(self) -> Classified:
        from sklearn.base import clone

        classifier = clone(self._classifier)
        classifier.set_params(**{name: self._seed for name in classifier.get_params() if name.endswith("random_state")})
        psis, answers = zip(*self._labelled.values(), strict=True)
        if len(set(answers)) == 1:  # Many classifiers refuse a single class.
            from sklearn.dummy import DummyClassifier

            classifier = DummyClassifier()
        return Classified(self.task, self._untrained.theta, classifier=classifier.fit(np.array(psis), answers))


class Cloning(Imitator):
    """Label the expert's own episodes."""

    def _gather(self) -> Iterator[None]:
        while True:
            yield from self._labelled_episode(None)


class DAgger(Imitator):
    """After the first episode the learner drives, and each state is labelled (Ross, Gordon and Bagnell, 2011)."""

    def _gather(self) -> Iterator[None]:
        driver, fitted_to = None, 0
        while True:
            yield from self._labelled_episode(driver)
            if len(self._labelled) > fitted_to:
                driver, fitted_to = self._fit()[0], len(self._labelled)


class DemonstratedLSTD(Cloning):
    """The least-norm parameter that fits the expert's rows, played greedily or consistently."""

    def _fit(self) -> list[Lookahead]:
        rows = np.array([block[answer] for block, answer in self._labelled.values()])
        theta = np.linalg.lstsq(rows[:, 1:], -rows[:, 0], rcond=1e-8)[0]
        return [dataclasses.replace(self._untrained, theta=theta), Lookahead(self.task, theta, self._untrained.draws)]


class AggreVaTe(Imitator):
    """Roll in, take a random action at a random step, let the expert finish, and regress that return on the features
    of where the action led (Ross and Bagnell, 2014). The policy is greedy, and every step of the expert counts."""

    def _gather(self) -> Iterator[None]:
        self._psis: list[Floats] = [np.zeros(self.task.dimension)]
        self._returns = [0.0]
        while True:
            driver, visited = self._fit()[0], [self.task.start(self.simulator)]
            while (state := self._step(visited[-1], self._action(driver, visited[-1]))[1]) is not None:
                visited.append(state)
            branch = visited[self.rng.integers(len(visited))]
            self.simulator.restore(branch.checkpoint)
            first = state = self._step(branch, int(self.rng.choice(self.simulator.available())))[1]
            total, discount = 0.0, 1.0
            while state is not None:
                reward, state = self._step(state, self._expert(state.observation, state.step))
                total += discount * reward
                discount *= self.task.gamma if self.task.horizon else 1.0  # Otherwise random stopping discounts.
                if state is not None:
                    yield
            if first is not None:
                self._psis.append(first.psi)
                self._returns.append(total)
            yield

    def _fit(self) -> list[Lookahead]:
        theta = np.linalg.lstsq(np.array(self._psis), np.array(self._returns), rcond=1e-8)[0]
        return [dataclasses.replace(self._untrained, theta=theta)]


METHODS: dict[str, type[Imitator]] = {
    "cloning": Cloning,
    "dagger": DAgger,
    "aggrevate": AggreVaTe,
    "lstd": DemonstratedLSTD,
}


@dataclass(frozen=True, eq=False)
class Imitation:
    """A baseline's policy, and its measured return. It carries no guarantee."""

    method: str
    value: MeasuredReturn
    expert_queries: int
    samples: int
    policy: Lookahead
    _rng: np.random.Generator = field(repr=False)

    def act(self, env: Any, observation: Any, step: int) -> int:
        """Return an action for the state that `env` is in. `env` stays as it was."""
        return act_in(env, self.policy, observation, step, self._rng)


def imitate(
    env: Any,
    features: Features,
    expert: Expert,
    *,
    queries: int,
    method: str = "dagger",
    horizon: int | None = None,
    gamma: float = 1.0,
    stationary: bool = False,
    deterministic: bool = False,
    draws: int = 256,
    classifier: Any = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Imitation:
    """Imitate an expert with at most `queries` questions. The other arguments are those of `delphi`, and these.

    Args:
        method: "cloning", "dagger", "aggrevate" or "lstd".
        draws: of each action, for a look ahead in a stochastic simulator.
        classifier: a scikit-learn classifier of the features, for cloning and DAgger. It needs no linear value.
    """
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". Choose among {", ".join(METHODS)}.')
    if classifier is not None and method not in ("cloning", "dagger"):
        raise InputError(f"{method} fits a linear value, and takes no classifier. Use cloning or dagger.")
    imitator = METHODS[method](
        env,
        features,
        expert,
        horizon=horizon,
        gamma=gamma,
        stationary=stationary,
        draws=1 if deterministic else check_count("draws", draws, minimum=2),
        classifier=classifier,
        seed=seed,
    )
    policies = imitator.learn(check_count("queries", queries))
    choice_seed, final_seed = imitator.rng.integers(2**63, size=2).tolist()

    def measured(policy: Lookahead, episodes: int, seed: int) -> MeasuredReturn:
        return measure_return(imitator.simulator, policy, episodes, imitator.length, seed, progress=progress)

    best = max(policies, key=lambda each: measured(each, 20, choice_seed).estimate) if policies[1:] else policies[0]
    value = measured(best, 50, final_seed)
    return Imitation(method, value, imitator.meter.expert_queries, imitator.meter.samples, best, imitator.rng)
