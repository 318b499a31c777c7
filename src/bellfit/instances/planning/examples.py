"""The planning benchmarks by name. Each has an environment, features, an expert and its ground truth."""

from collections.abc import Callable

from bellfit.instances.planning.hashed import Hashed
from bellfit.instances.planning.tabular import GoalTask, grid, taxi

Benchmark = Hashed | GoalTask

# Each takes a seed, which picks the parameter of a hashed world.
BENCHMARKS: dict[str, Callable[[int], Benchmark]] = {
    "hashed": lambda seed: Hashed(50, 100, 4, seed=seed),
    "suboptimal": lambda seed: Hashed(20, 50, 4, better_share=0.25, seed=seed),
    "stochastic": lambda seed: Hashed(10, 10, 3, successors=4, noise=0.1, seed=seed),
    "taxi": lambda seed: taxi(),
    "rainy-taxi": lambda seed: taxi(rainy=True),
    "grid": lambda seed: grid(),
}

EXAMPLES: dict[str, Callable[[int], Benchmark]] = {
    **BENCHMARKS,
    "two-actions": lambda seed: Hashed(12, 10, 2, seed=seed),
    "generic-taxi": lambda seed: taxi(generic=True),
}
