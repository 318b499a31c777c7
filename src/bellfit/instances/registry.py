"""The interactive instances as Gymnasium environments. Importing this module registers them.

    gymnasium.make("bellfit.instances.registry:bellfit/LowerBoundTree-v0", horizon=20, seed=1)

`seed` draws the secret, which stays the same from one episode to the next.
"""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from bellfit.base.checks import check_count
from bellfit.instances.gap import ConstantGap
from bellfit.instances.hypercube import Hypercube, random_corner
from bellfit.instances.interactive import InstanceEnv
from bellfit.instances.online.deep_sea import DeepSea
from bellfit.instances.paths import LinearChain, SecretPath
from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import Vectors, near_orthogonal


def _generator(seed: int) -> np.random.Generator:
    check_count("seed", seed, minimum=0)
    return np.random.default_rng(seed)


def _vectors_and_secret(dimension: int, terms: int, seed: int) -> tuple[Vectors, int]:
    vectors = near_orthogonal(dimension, terms)
    return vectors, int(_generator(seed).integers(vectors.count))


def tree(
    horizon: int | None = 10, dimension: int = 32, terms: int = 2, seed: int = 0, gamma: float = 1.0, noisy: bool = True
) -> InstanceEnv:
    vectors, secret = _vectors_and_secret(dimension, terms, seed)
    return InstanceEnv(LowerBoundTree(vectors, horizon, secret, gamma=gamma, noisy=noisy))


def constant_gap(horizon: int = 10, dimension: int = 128, seed: int = 0) -> InstanceEnv:
    vectors, secret = _vectors_and_secret(dimension, 2, seed)
    return InstanceEnv(ConstantGap(vectors, horizon, secret))


def linear_chain(horizon: int = 10, dimension: int = 32, terms: int = 2, seed: int = 0) -> InstanceEnv:
    vectors, secret = _vectors_and_secret(dimension, terms, seed)
    return InstanceEnv(LinearChain(vectors, horizon, secret))


def hypercube(bits: int = 8, rounds: int = 2, seed: int = 0, quadratic: bool = True) -> InstanceEnv:
    return InstanceEnv(Hypercube(random_corner(bits, _generator(seed)), rounds, quadratic=quadratic))


def secret_path(horizon: int = 10, seed: int = 0) -> InstanceEnv:
    check_count("horizon", horizon, maximum=52)
    return InstanceEnv(SecretPath(horizon, int(_generator(seed).integers(2**horizon))))


ENVIRONMENTS: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "LowerBoundTree": (tree, {}),
    "DiscountedTree": (tree, {"horizon": None, "gamma": 0.9}),
    "ConstantGap": (constant_gap, {}),
    "LinearChain": (linear_chain, {}),
    "Hypercube": (hypercube, {}),
    "ExpertHypercube": (hypercube, {"quadratic": False}),
    "SecretPath": (secret_path, {}),
    "DeepSea": (DeepSea, {}),
}


def register() -> None:
    """Register each environment as `bellfit/<name>-v0`, unless it is there already."""
    for name, (maker, settings) in ENVIRONMENTS.items():
        if (full_name := f"bellfit/{name}-v0") not in gymnasium.registry:
            gymnasium.register(full_name, f"{maker.__module__}:{maker.__name__}", kwargs=settings)


register()
