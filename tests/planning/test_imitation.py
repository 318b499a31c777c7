import pytest
from sklearn.tree import DecisionTreeClassifier

import bellfit
from bellfit.instances.planning.hashed import Hashed
from bellfit.instances.planning.tabular import grid


@pytest.mark.parametrize(("method", "queries"), [("cloning", 60), ("dagger", 60), ("aggrevate", 60), ("lstd", 10)])
def test_each_baseline_learns_the_expert_within_its_budget(method, queries):
    world, asked = Hashed(5, 6, 3), []

    def expert(state, step):
        asked.append(state)
        return world.expert(state)

    found = bellfit.imitate(
        world.env(), world.features, expert, queries=queries, method=method, horizon=6, deterministic=True
    )
    assert found.expert_queries == len(asked) == len(set(asked)) == queries
    assert world.exact_loss(found.policy.choose, 0.05) < 0.05  # A random policy loses 1.2.


def test_a_classifier_needs_no_linear_value_and_stops_when_no_state_is_new():
    world = grid(4)
    found = bellfit.imitate(
        world.env(),
        lambda cell, _: [cell],
        world.expert,
        queries=1000,
        horizon=8,
        stationary=True,
        classifier=DecisionTreeClassifier(),
    )
    assert found.expert_queries == 15
    assert [found.act(world.mdp, cell, 0) for cell in range(15)] == [2] * 12 + [3] * 3
