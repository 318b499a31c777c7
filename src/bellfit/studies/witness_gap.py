"""Models can be exponentially better than values."""

from dataclasses import replace

import numpy as np

from bellfit.instances.online.problems import needle_tree, revealing_word
from bellfit.mdp.measures.ranks import witness_rank
from bellfit.online.elimination import eliminate_models
from bellfit.online.optimism import golf
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal

STATEMENT = "Under low witness rank, model elimination tries two policies where a value-based learner tries 2^d / 2."
SOURCE = "Slides, witness rank; Sun, Jiang, Krishnamurthy, Agarwal and Langford (2019)"
KIND = "run"


def run(*, seed: int = 0, revealing: bool = True) -> Finding:
    lengths = np.array([2, 3, 4])
    by_values = []
    by_models = []
    losses = []
    for length in lengths.tolist():
        family = revealing_word(length) if revealing else needle_tree(length)
        worlds = [replace(family, mdp=model) for model in family.models]
        valued = [golf(each.mdp, each.functions, episodes=2**length, beta=0.5, seed=seed) for each in worlds]
        modelled = [eliminate_models(each.mdp, each.models, evaluations=25, samples=25, seed=seed) for each in worlds]
        by_values.append(float(np.mean([each.returns.argmax() + 1 for each in valued])))
        by_models.append(max(len(np.unique(each.choices)) for each in modelled))
        losses += [world.loss(each.actions) for world, each in zip(worlds, modelled, strict=True)]
    return Finding(
        [
            equal("witness rank at d = 4", measured=witness_rank(family.mdp, family.models).value, predicted=1),
            equal("GOLF's first paid episode at d = 4, on average", measured=by_values[-1], predicted=(2**4 + 1) / 2),
            at_most("most policies that model elimination tries", measured=max(by_models), predicted=2),
            at_most("its largest loss", measured=max(losses), predicted=0, tolerance=1e-9),
        ],
        "Actions spell a word of d bits, and the next state shows it XORed with a secret. Every secret is tried. GOLF "
        "tries a new policy in each episode. Model elimination plays each of its two for a few dozen episodes, as its "
        "tests must allow for noise. The gap holds only against "
        "learners that see states through the class's values. The instance simplifies the published one.",
        lines(
            lengths,
            {"GOLF": by_values, "model elimination": by_models},
            {"(2^d + 1) / 2": (2.0**lengths + 1) / 2},
            xlabel="d",
            ylabel="policies tried",
        ),
    )
