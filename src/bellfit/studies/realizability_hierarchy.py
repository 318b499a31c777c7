"""The levels of linear realizability are all different."""

import numpy as np

from bellfit.instances.hierarchy import LEVELS, separating_examples
from bellfit.mdp.measures.completeness import completeness
from bellfit.mdp.measures.hierarchy import realizability
from bellfit.studies.frame.finding import Finding, at_least, equal

STATEMENT = (
    "A linear MDP has linear values for every policy, which gives a linear q*, which gives a linear optimal policy. "
    "No step can be reversed."
)
SOURCE = "Proposal, Definition 2.5"
KIND = "exact"

_IMPLICATIONS = [
    ("linear_mdp", "all_policies"),
    ("all_policies", "linear_q"),
    ("linear_q", "linear_policy"),
    ("linear_mdp", "complete"),
    ("complete", "linear_q"),
]


def run(*, seed: int = 0, blur: float = 0.0) -> Finding:
    """`blur` is noise added to the features."""
    rng = np.random.default_rng(seed)
    found = []
    wrong = 0
    for example in separating_examples().values():
        features = example.features + blur * rng.normal(size=example.features.shape)
        conditions = vars(realizability(example.mdp, features)) | {"complete": completeness(example.mdp, features)}
        found.append({level for level in LEVELS if conditions[level].holds})
        wrong += len(found[-1] ^ example.levels)

    def separating(holds: str, fails: str) -> int:
        return sum(holds in levels and fails not in levels for levels in found)

    converses = [(weak, strong) for strong, weak in _IMPLICATIONS] + [
        ("complete", "all_policies"),
        ("all_policies", "complete"),
    ]
    return Finding(
        [
            equal("verdicts that differ from what each example was built to show", measured=wrong, predicted=0),
            equal(
                "examples against an implication",
                measured=sum(separating(*each) for each in _IMPLICATIONS),
                predicted=0,
            ),
            *(at_least(f"examples with {a} but not {b}", measured=separating(a, b), predicted=1) for a, b in converses),
        ],
        f"Decides each level exactly on {len(found)} small models. One counterexample settles each converse. The "
        "implications themselves are only checked on these models. As printed, Equation 8 always holds with theta = 0, "
        "so here ties count against theta.",
    )
