"""OLIVE and model elimination: follow the most optimistic candidate, find the step where it errs, and test all there.

OLIVE (Jiang, Krishnamurthy, Agarwal, Langford and Schapire, 2017) needs about H times the Bellman rank rounds. Model
elimination (Sun, Jiang, Krishnamurthy, Agarwal and Langford, 2019) needs about H times the witness rank.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import ConvergenceError, InputError
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.solver import solve
from bellfit.online.classes import ValueClass, check_size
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
    seed: int = 0,
) -> Search:
    """Return a policy that earns within `epsilon` of the greatest promise left in the class.

    Args:
        threshold: a function goes if its average Bellman error is above this. By default `epsilon`.
        evaluations: episodes a round that measure the chosen function's errors.
        samples: episodes a round with a uniform action at the worst step.
    """
    threshold = _checked(epsilon, threshold, evaluations, samples, max_episodes)
    player = Player(env, functions.shape, seed)
    actions = functions.shape[1]
    removed = [np.zeros(links.shape[1]) for links in functions.links]
    choices: list[Ints] = []
    player.start()
    while len(choices) + evaluations <= max_episodes:
        chain, dead = functions.best_chain(removed, functions.values[0] @ player.starts)
        if dead:
            return Search(np.array(player.returns), np.array(choices), functions.policy(choices[-1]), True)
        policy = functions.policy(chain)
        errors = np.zeros(functions.horizon)
        pairs = np.array([chain, [*chain[1:], 0]]).T
        own = [(pair == links.T).all(axis=1).argmax() for links, pair in zip(functions.links, pairs, strict=True)]
        for step, rows in enumerate(player.play(policy, evaluations)):
            errors[step] = sum(
                count * functions.residuals(step, *row)[own[step]] for row, count in Counter(rows).items()
            )
        choices += [chain] * evaluations
        if errors.sum() <= epsilon * evaluations:
            return Search(np.array(player.returns), np.array(choices), policy, False)
        step = int(errors.argmax())
        greedy = functions.greedy[step][functions.links[step][0]]
        means = np.zeros(len(removed[step]))
        for row, count in Counter(player.play(policy, samples, random_at=step)[step]).items():
            means += count * actions / samples * (greedy[:, row[0]] == row[1]) * functions.residuals(step, *row)
        choices += [chain] * samples
        removed[step][abs(means) > threshold] = 1
    raise _out_of_episodes(max_episodes)


def eliminate_models(
    env: Any,
    models: Sequence[FiniteMDP],
    *,
    epsilon: float = 0.3,
    threshold: float | None = None,
    evaluations: int = 50,
    samples: int = 100,
    max_episodes: int = 1_000_000,
    seed: int = 0,
) -> Search:
    """Like `olive`, but the candidates are models, and one goes when it mispredicts rewards or next states."""
    threshold = _checked(epsilon, threshold, evaluations, samples, max_episodes)
    shapes = {(model.horizon or 0, model.n_states, model.n_actions) for model in models}
    if len(shapes) != 1 or not models[0].horizon or any(model.gamma != 1 for model in models):
        raise InputError("Give at least one model. All need the same states, actions and horizon, and no discount.")
    _, states, actions = shapes.pop()
    check_size("Comparing the models", len(models) ** 2 * (states + 1))
    solutions = [solve(model) for model in models]
    promises = np.array([each.start_value for each in solutions])
    policies = np.array([each.actions for each in solutions])
    player = Player(env, (states, actions), seed)
    alive = np.ones(len(models), bool)
    choices: list[int] = []
    while len(choices) + evaluations <= max_episodes:
        chosen = int(np.where(alive, promises, -np.inf).argmax()) if alive.any() else choices[-1]
        if not alive.any():
            return Search(np.array(player.returns), np.array(choices), policies[chosen], True)
        layers = player.play(policies[chosen], evaluations)
        choices += [chosen] * evaluations
        if promises[chosen] - np.mean(player.returns[-evaluations:]) <= epsilon:
            return Search(np.array(player.returns), np.array(choices), policies[chosen], False)
        misfits = np.array([_misfits(models, step, rows) / evaluations for step, rows in enumerate(layers)])
        step = int(misfits[:, chosen].argmax())
        rows = player.play(policies[chosen], samples, random_at=step)[step]
        choices += [chosen] * samples
        # The true model fits under any policy, so the evaluation episodes may refute models too.
        alive &= (
            np.maximum(misfits.max(axis=0), _misfits(models, step, rows, policies) * actions / samples) <= threshold
        )
    raise _out_of_episodes(max_episodes)


def _misfits(models: Sequence[FiniteMDP], step: int, rows: list[Row], policies: Ints | None = None) -> Floats:
    """Return each model's summed surprise under its worst witness, on the rows where its policy agrees, if given.

    A rival's witness is the set of next states that the model finds likelier than the rival does, with the sign of the
    difference of their rewards. Against the true model it measures the total variation, plus the error in the reward.
    """
    sums = np.zeros((len(models), len(models)))
    last = step + 1 == models[0].horizon
    grouped: dict[tuple[int, int], list[Row]] = {}
    for row in rows:
        grouped.setdefault(row[:2], []).append(row)
    for (state, action), group in grouped.items():
        rewards = np.array([model.stage(step).rewards[state, action] for model in models])
        surprise = np.sign(rewards[:, None] - rewards) * (rewards - np.mean([row[2] for row in group]))[:, None]
        if not last:
            laws = np.array([_law(model, step, state * model.n_actions + action) for model in models])
            seen = np.bincount([row[3] % laws.shape[1] for row in group], minlength=laws.shape[1]) / len(group)
            surprise += np.einsum("mrs,ms->mr", laws[:, None] > laws, laws - seen)
        agrees = 1 if policies is None else (policies[:, step, state] == action)[:, None]
        sums += len(group) * agrees * surprise
    return sums.max(axis=1)


def _law(model: FiniteMDP, step: int, pair: int) -> Floats:
    """Return the chance of each next state, and last the chance of a termination."""
    probabilities = sparse.csr_array(model.stage(step).transitions[[pair]]).toarray()[0]
    return np.append(probabilities * ~model.terminal, probabilities[model.terminal].sum())


def _checked(epsilon: float, threshold: float | None, evaluations: int, samples: int, max_episodes: int) -> float:
    threshold = epsilon if threshold is None else threshold
    check_number("epsilon", epsilon, minimum=0)
    check_number("threshold", threshold, minimum=0)
    for name, count in (("evaluations", evaluations), ("samples", samples), ("max_episodes", max_episodes)):
        check_count(name, count, maximum=MAX_EPISODES)
    return threshold


def _out_of_episodes(limit: int) -> ConvergenceError:
    return ConvergenceError(
        f"After {limit:,} episodes the best candidate still promises too much, yet is not refuted. "
        "Lower the threshold and raise the samples, or raise epsilon."
    )
