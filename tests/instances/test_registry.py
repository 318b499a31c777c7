import subprocess
import sys

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import bellfit
from bellfit.instances.registry import ENVIRONMENTS


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_every_environment_passes_gymnasiums_checks(name):
    env = gymnasium.make(f"bellfit/{name}-v0")
    check_env(env.unwrapped)
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(200):
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        assert observation in env.observation_space
        if terminated or truncated:
            env.reset()


@pytest.mark.parametrize("name", ["LowerBoundTree", "DiscountedTree", "Hypercube", "ExpertHypercube"])
def test_the_expert_earns_what_the_features_of_the_observation_promise(name):
    env = gymnasium.make(f"bellfit/{name}-v0", seed=3)
    instance, (observation, _), ended = env.unwrapped.instance, env.reset(), False
    promised = instance.features(observation, instance.expert(observation)) @ instance.theta
    while not ended:
        observation, reward, ended, _, _ = env.step(instance.expert(observation))
    assert reward == pytest.approx(promised)
    assert not instance.state_features(observation).any()


def test_delphi_plans_through_the_gymnasium_interface():
    env = gymnasium.make("bellfit/LowerBoundTree-v0", dimension=6, horizon=30)
    tree = env.unwrapped.instance
    plan = bellfit.delphi(env, tree.state_features, tree.expert, horizon=30, bound=2, deterministic=True)
    assert plan.value.estimate == pytest.approx(tree.optimal_value)


def test_the_module_prefix_registers_and_bellfit_alone_does_not_load_gymnasium():
    script = (
        "import sys, bellfit; assert 'gymnasium' not in sys.modules; import gymnasium;"
        "print(gymnasium.make('bellfit.instances.registry:bellfit/SecretPath-v0', horizon=3).reset()[0])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[1. 0.]\n"
