"""OLIVE and model elimination: follow the most optimistic candidate, find the step where it errs, and test all there.

OLIVE (Jiang, Krishnamurthy, Agarwal, Langford and Schapire, 2017) needs about H times the Bellman rank rounds. Model
elimination (Sun, Jiang, Krishnamurthy, Agarwal and Langford, 2019) needs about H times the witness rank.

A candidate that promises epsilon too much errs by epsilon / H at some step, so that is the scale of elimination. The
publications fix sample sizes that resolve it in the worst case. Here each decision is a test at a stated level, and
the sizes double whenever a round neither confirms nor refutes its candidate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number, check_positive
from bellfit.base.errors import ConvergenceError, InputError
from bellfit.mdp.finite import FiniteMDP
from bellfit.online.betting import bet_on_positive_mean
from bellfit.online.candidates import Candidates, Functions, Models, Round
from bellfit.online.classes import ValueClass
from bellfit.online.episodes import MAX_EPISODES, Player, Row, Search


def olive(
    env: Any,
    functions: ValueClass,
    *,
    epsilon: float = 0.3,
    threshold: float | None = None,
    evaluations: int = 50,
    samples: int = 100,
    max_episodes: int = 1_000_000,
    delta: float = 0.05,
    max_return: float = 1.0,
    seed: int = 0,
) -> Search:
    """Return a policy that earns within `epsilon` of the greatest promise left in the class.

    If the class holds Q* and returns lie in [0, max_return], it is within `epsilon` of the optimum with probability
    1 - `delta`.

    Args:
        threshold: a function goes only if its average Bellman error is above this. By default epsilon / (2 H).
        evaluations: episodes of the first round that measure the chosen function's errors.
        samples: episodes of the first round with a uniform action at the worst step.
    """
    settings = _Settings(epsilon, threshold, evaluations, samples, max_episodes, delta, max_return)
    return _eliminate(env, functions.shape, Functions(functions, max_return), settings, seed)


def eliminate_models(
    env: Any,
    models: Sequence[FiniteMDP],
    *,
    epsilon: float = 0.3,
    threshold: float | None = None,
    evaluations: int = 50,
    samples: int = 100,
    max_episodes: int = 1_000_000,
    delta: float = 0.05,
    max_return: float = 1.0,
    seed: int = 0,
) -> Search:
    """Like `olive`, but the candidates are models, and one goes when it mispredicts rewards or next states."""
    settings = _Settings(epsilon, threshold, evaluations, samples, max_episodes, delta, max_return)
    shapes = {(model.horizon or 0, model.n_states, model.n_actions) for model in models}
    if len(shapes) != 1 or not models[0].horizon or any(model.gamma != 1 for model in models):
        raise InputError("Give at least one model. All need the same states, actions and horizon, and no discount.")
    return _eliminate(env, shapes.pop()[1:], Models(models, max_return), settings, seed)


@dataclass(frozen=True)
class _Settings:
    epsilon: float
    threshold: float | None
    evaluations: int
    samples: int
    max_episodes: int
    delta: float
    max_return: float

    def __post_init__(self) -> None:
        check_positive("epsilon", self.epsilon)
        check_positive("max_return", self.max_return)
        check_number("delta", self.delta, minimum=1e-100, maximum=1)
        if self.threshold is not None:
            check_number("threshold", self.threshold, minimum=0)
        for name in ("evaluations", "samples", "max_episodes"):
            check_count(name, getattr(self, name), maximum=MAX_EPISODES)


def _eliminate(env: Any, shape: tuple[int, ...], candidates: Candidates, settings: _Settings, seed: int) -> Search:
    player = Player(env, shape, seed)
    choices: list[Any] = []

    def play(choice: Any, episodes: int, random_at: int = -1) -> list[list[Row]]:
        if len(choices) + episodes > settings.max_episodes:
            raise ConvergenceError(
                f"After {len(choices):,} episodes the best candidate is neither confirmed nor refuted, and the next "
                "test would pass max_episodes. Raise that or epsilon, or lower the threshold."
            )
        choices.extend([choice] * episodes)
        return player.play(candidates.policy(choice), episodes, random_at)

    player.start()
    growth = 1
    rounds = 0
    while len(promises := candidates.start_values()):
        rounds += 1
        # Half of delta is for stopping and half for refuting, and round k takes 1 / (k (k + 1)) of each.
        log_level = math.log(2 * rounds * (rounds + 1) / settings.delta)
        choice = candidates.most_optimistic(player.starts)
        on_policy = play(choice, growth * settings.evaluations)
        if _evidence_to_stop(promises, on_policy[0], player.returns, settings) > log_level:
            return Search(np.array(player.returns), np.array(choices), candidates.policy(choice), False)
        worst = int(np.argmax([candidates.error(choice, step, rows) for step, rows in enumerate(on_policy)]))
        episodes = growth * settings.samples
        uniform = play(choice, episodes, worst)[worst]
        threshold = settings.epsilon / (2 * len(on_policy)) if settings.threshold is None else settings.threshold
        candidates.refute(Round(on_policy, worst, uniform, shape[1] / episodes, threshold, log_level))
        if candidates.is_left(choice):
            growth *= 2
    return Search(np.array(player.returns), np.array(choices), candidates.policy(choices[-1]), True)


def _evidence_to_stop(promises: Floats, first_rows: list[Row], returns: list[float], settings: _Settings) -> float:
    """Return the log evidence that the latest episodes earn within epsilon of every promise, and so of the truth's."""
    episodes = zip((row[0] for row in first_rows), returns[-len(first_rows) :], strict=True)

    def margins(episode: tuple[int, float]) -> Floats:
        start, earned = episode
        return earned + settings.epsilon - promises[:, start]

    bound = np.maximum(settings.max_return, np.abs(promises).max(axis=1))
    return float(bet_on_positive_mean(episodes, margins, bound).log_wealth.min())
